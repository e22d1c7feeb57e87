# Which of six published models suits this (simulated) hospital, and does a small update improve it?
models:
  - vancomycin-buelga-2005
  - vancomycin-colin-2019
  - vancomycin-goti-2018
  - vancomycin-hughes-2024
  - vancomycin-roberts-2011
  - vancomycin-thomson-2009
data: cohort.csv
targets: [posterior, typical]  # the first one's log score ranks the models, and judges the update
average: true
by: SEX
holdout: 0.3
stratify: SEX
auc: "48:72"
bands: 400,600
updates:
  - refit: TVCL
evaluate:
  folds: 5
  require: [abs(mdpe) <= 20]
