name: oral
units: {time: h, dose: mg, concentration: mg/L}
covariates:
  WT: {unit: kg}
parameters: {TVCL: 2.8, TVV: 32, TVKA: 1.5, prop_sd: 0.15, add_sd: 0.1}
random_effects:
  eta_CL: {variance: 0.09}
  eta_V: {variance: 0.04}
  eta_KA: {variance: 0.36}
equations: |
  CL = TVCL * (WT / 70)^0.75 * exp(eta_CL)
  V = TVV * WT / 70 * exp(eta_V)
  KA = TVKA * exp(eta_KA)
structure: {compartments: 1, absorption: first_order}
observations:
  concentration:
    prediction: central / V
    sd: sqrt(add_sd^2 + (prop_sd * prediction)^2)
