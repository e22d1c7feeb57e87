#!/usr/bin/env Rscript
# Simulate one workload of make_workloads.py with mrgsolve, on every core; prints one JSON line.
#
#   Rscript peer_mrgsolve.R sim_tdm|sim_mm DATA_FOLDER OUTPUT_FOLDER
#
# It needs mrgsolve, data.table and jsonlite. Only the levels are output, and they are written to no file.

args <- commandArgs(trailingOnly = TRUE)
stopifnot(length(args) == 3, args[1] %in% c("sim_tdm", "sim_mm"))
task <- args[1]
name <- sub("sim_", "", task)
suppressMessages({
  library(data.table)
  library(mrgsolve)
})

own_blocks <- list(
  tdm = c("$PKMODEL cmt = 'CENT PERIPH'", "$OMEGA 0.16 0.25 0.30", "$SIGMA 0.04 2.25", "$MAIN",
          "double CL = 4.5 * pow(CRCL / 120, 0.8) * exp(ETA(1));", "double V1 = 58.4 * WT / 70 * exp(ETA(2));",
          "double Q = 6.5;", "double V2 = 38.4 * exp(ETA(3));"),
  mm = c("$CMT DEPOT CENT", "$SET rtol = 1e-6, atol = 1e-8", "$OMEGA 0.09 0.04 0.25", "$SIGMA 0.0225 0.04", "$MAIN",
         "double VMAX = 20 * pow(WT / 70, 0.75) * exp(ETA(1));", "double V1 = 50 * WT / 70 * exp(ETA(2));",
         "double KA = exp(ETA(3));", "$ODE", "dxdt_DEPOT = -KA * DEPOT;",
         "dxdt_CENT = KA * DEPOT - VMAX * CENT / (5 * V1 + CENT);")
)[[name]]
code <- c("$PARAM WT = 70, CRCL = 120", own_blocks, "$TABLE", "capture DV = CENT / V1 * (1 + EPS(1)) + EPS(2);")
replicates <- c(tdm = 1000, mm = 200)[[name]]

data <- fread(file.path(args[2], paste0(name, ".csv")))
model <- update(suppressMessages(mcode(name, paste(code, collapse = "\n"), quiet = TRUE)), outvars = "DV")
events <- valid_data_set(as.data.frame(data[, !"DV"]), model)
set.seed(1, kind = "L'Ecuyer-CMRG")
simulate <- function(replicate) mrgsim_d(model, events, obsonly = TRUE, output = "matrix")[, "DV"]
levels <- do.call(cbind, parallel::mclapply(seq_len(replicates), simulate, mc.cores = length(parallel::mcaffinity())))
fwrite(data.table(MEAN = rowMeans(levels)), file.path(args[3], sprintf("mrgsolve_%s_moments.csv", task)))

peak_kb <- as.numeric(gsub("\\D", "", grep("^VmHWM", readLines("/proc/self/status"), value = TRUE)))
cat(jsonlite::toJSON(list(peer = paste("mrgsolve", packageVersion("mrgsolve")), replicates = replicates,
                          process_wall_s = proc.time()[["elapsed"]], parent_peak_mb = round(peak_kb / 1024)),
                     auto_unbox = TRUE), "\n", sep = "")
