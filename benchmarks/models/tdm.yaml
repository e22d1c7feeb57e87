name: tdm
units: {time: h, dose: mg, concentration: mg/L}
covariates:
  WT: {unit: kg}
  CRCL: {unit: mL/min}
parameters: {TVCL: 4.5, TVV1: 58.4, TVQ: 6.5, TVV2: 38.4, prop_sd: 0.2, add_sd: 1.5}
random_effects:
  eta_CL: {variance: 0.16}
  eta_V1: {variance: 0.25}
  eta_V2: {variance: 0.30}
equations: |
  CL = TVCL * (CRCL / 120)^0.8 * exp(eta_CL)
  V1 = TVV1 * WT / 70 * exp(eta_V1)
  Q = TVQ
  V2 = TVV2 * exp(eta_V2)
structure: {compartments: 2}
observations:
  concentration:
    prediction: central / V1
    sd: sqrt(add_sd^2 + (prop_sd * prediction)^2)
