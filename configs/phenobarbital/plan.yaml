# Does a model from one cohort of newborns hold on another, treated decades earlier?
models: voller-2017.yaml
data: ../../sample_data/phenobarbital.csv
holdout: 0.3
require: [abs(mdpe) <= 20]
updates:
  - recalibrate: offset
  - refit: [TVCL, TVV]
evaluate:
  folds: 5
