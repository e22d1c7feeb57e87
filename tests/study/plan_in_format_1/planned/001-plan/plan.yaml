models: model.yaml
data: data.csv
targets: typical
holdout: 0.3
updates:
  - refit: [A]
