name: log-recalibrated-2
parameters: {A: 12, K: 0.15, sigma: 0.3}

random_effects:
  eta: {variance: 0.25}

observations:
  c: {prediction: A * exp(-K * t + eta), distribution: lognormal, sd: sigma}

calibration:
  dispersion: 1.0
  endpoints:
    c: {offset: 0.298457080043834, slope: 1.0, reference: 8.25}

provenance:
  format: 2
  update:
    kind: recalibration
    method: offset
    estimator: likelihood
    df_correction: false
    request:
      targets: [typical]
      using: previous
      lead: 0.0
      covariates: null
      point: latent-mean
    weight: tapered
  frozen:
    name: log
    parameters: {A: 12, K: 0.15, sigma: 0.3}
    random_effects:
      eta: {variance: 0.25}
    observations:
      c: {prediction: A * exp(-K * t + eta), distribution: lognormal, sd: sigma}
  subjects:
  - {role: used, count: 7, fingerprints: XbVv9RO+vMpU/R6WY37C2DCccqKFdK/hkH6+9xCFDeTjswfd5RA0P84UIxiy6iZCUrgmiNUVGN+m+kdOBbPtNrs8gatorYW4vnhJ5/3OmymmaXiFCyzX1qZpeIULLNfWpml4hQss19amaXiFCyzX1qZpeIULLNfWpml4hQss19amaXiFCyzX1jS0rv0Lxja+NLSqXv60eSc0tIbUYWT8MzS0ZtrUtZWCNLQSbrLIUBo0tHa8v9bB9jS0Lsi64/u2AgAAAAIAAAACAAAAAgAAAAIAAAACAAAAAgAAAAIAAAACAAAAAgAAAAIAAAACAAAAAgAAAAIAAABdOWciSJziLdd6R9vDKVSQXTkT+fvJ6VfXepdlAuuPz105/46j/E4013qHRb5nrf9dOR9bTXCDBdd6R3+HRRJ9XTkvGHZp4gnXeuNVPF9uEF05t8N4ElAp13q/+EbEcc1dOTewTHJpNNd69xducZKC,
    coarse: 3X/BwAdfDpUURplGtVFHHRtT2CNmis54RUlEOiC7l6w88fHtPlLVHtEYYRAmkrINaD/WUFdAWLXXsdhFYEfKBo+uiEsl2E+4yc9jndxxjAtRof0Wg3GNVFGh/RaDcY1UUaH9FoNxjVRRof0Wg3GNVFGh/RaDcY1UUaH9FoNxjVRRof0Wg3GNVJoi6F3WKs2wmiLMxMuKnFqaImgAevdntJoiIAqrdUC7miJQ7xazlLqaIsQ6vYd5U5oidC26+QxYAgAAAAIAAAACAAAAAgAAAAIAAAACAAAAAgAAAAIAAAACAAAAAgAAAAIAAAACAAAAAgAAAAIAAAD2f8ivTRi5w6SiH66IEhTtpKIDFX5y45b2f8ivTRi5w/Z/yCNfMXg/pKKf3BrG73SkonuB/tb+2fZ/pIisnkHh9n9s8YkRuzOkouP9jKHZhvZ/SLm+sHp5pKJ7gf7W/tmkooet2ovsafZ/7H/fbSDu}
