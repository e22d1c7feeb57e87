name: mm
units: {time: h, dose: mg, concentration: mg/L}
covariates:
  WT: {unit: kg}
parameters: {TVVMAX: 20, KM: 5, TVV: 50, TVKA: 1, prop_sd: 0.15, add_sd: 0.2}
random_effects:
  eta_VMAX: {variance: 0.09}
  eta_V: {variance: 0.04}
  eta_KA: {variance: 0.25}
equations: |
  VMAX = TVVMAX * (WT / 70)^0.75 * exp(eta_VMAX)
  V = TVV * WT / 70 * exp(eta_V)
  KA = TVKA * exp(eta_KA)
structure:
  odes:
    depot: -KA * depot
    central: KA * depot - VMAX * central / (KM * V + central)
observations:
  concentration:
    prediction: central / V
    sd: sqrt(add_sd^2 + (prop_sd * prediction)^2)
