# A study driven by Make. Copy this file, and set the first two lines. `make -j` is safe.
MODEL ?= ../phenobarbital/voller-2017.yaml
DATA ?= ../../sample_data/phenobarbital.csv
NLMEVAL ?= nlmeval

# Without this, a score whose criterion failed would count as up to date.
.DELETE_ON_ERROR:

UPDATES := results/recalibrated.yaml results/refitted.yaml

results/report.html: $(UPDATES:.yaml=-scores.csv)
	$(NLMEVAL) verify
	$(NLMEVAL) report --out $@

results/frozen-scores.csv: $(MODEL) $(DATA)
	$(NLMEVAL) score-frozen $(MODEL) $(DATA) --holdout 0.3 --out $@

results/recalibrated.yaml: results/frozen-scores.csv
	$(NLMEVAL) recalibrate $(MODEL) $(DATA) --out $@

results/refitted.yaml: results/frozen-scores.csv
	$(NLMEVAL) refit $(MODEL) $(DATA) --free TVCL,TVV --out $@

# Each evaluation waits for every update, so that none is made after the held-out subjects were seen.
$(UPDATES:.yaml=-scores.csv): results/%-scores.csv: $(UPDATES)
	$(NLMEVAL) evaluate results/$*.yaml $(DATA) --out $@
