name: log-recalibrated
parameters: {A: 12, K: 0.15, sigma: 0.3}

random_effects:
  eta: {variance: 0.25}

observations:
  c: {prediction: A * exp(-K * t + eta), distribution: lognormal, sd: sigma}

calibration:
  method: offset
  target: typical
  point: latent-mean
  using: previous
  lead: 0.0
  covariates: recorded
  endpoints:
    c: {offset: 0.29846230643746957, slope: 1.0, dispersion: 1.0}

provenance:
  format: 1
  update:
    kind: recalibration
    request:
      targets: [typical]
      using: previous
      lead: 0.0
      covariates: null
      point: latent-mean
    method: offset
  frozen:
    name: log
    parameters: {A: 12, K: 0.15, sigma: 0.3}
    random_effects:
      eta: {variance: 0.25}
    observations:
      c: {prediction: A * exp(-K * t + eta), distribution: lognormal, sd: sigma}
  subjects:
  - {role: used, count: 7, fingerprints: XbVv9RO+vMpU/R6WY37C2LjMrt9eD6OSB4pXOJcTnbUbJB3QOZsEBDWqyraSTxq+QAROqrlURVqYbInTtAJYZwfFxvt1CTyJpml4hQss19amaXiFCyzX1qZpeIULLNfWpml4hQss19amaXiFCyzX1qZpeIULLNfWpml4hQss19Y0tK79C8Y2vjS0ql7+tHknNLSG1GFk/DM0tGba1LWVgjS0Em6yyFAaNLR2vL/WwfY0tC7IuuP7tgIAAAACAAAAAgAAAAIAAAACAAAAAgAAAAIAAAACAAAAAgAAAAIAAAACAAAAAgAAAAIAAAACAAAAXTlnIkic4i3XekfbwylUkF05E/n7yelX13qXZQLrj89dOf+Oo/xONNd6h0W+Z63/XTkfW01wgwXXekd/h0USfV05Lxh2aeIJ13rjVTxfbhBdObfDeBJQKdd6v/hGxHHNXTk3sExyaTTXevcXbnGSgg==}
