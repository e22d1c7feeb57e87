name: voller-2017
source: Völler et al. 2017, Eur J Pharm Sci 109:S90-S97, doi:10.1016/j.ejps.2017.05.026
notes: |
  Phenobarbital in 53 newborns. Transcribed from a secondary source; not for dosing.
  The Grasela and Donn data lack two of its covariates, so this copy assumes that birth weight equals WT and that
  every infant was one day old at the first dose. All of their doses are intravenous.
units: {time: h, dose: mg, concentration: mg/L}

covariates:
  WT: {unit: kg}
covariate_carry: next  # as in NONMEM: each interval takes the age at its end

parameters:
  TVCL: {value: 0.00909, lower: 0}
  CL_PNA: 0.0533
  CL_BW: 0.369
  TVV: {value: 2.38, lower: 0}
  V_WT: 0.309
  prop_sd: {value: 0.1606, lower: 0}

random_effects:
  eta_CL: {variance: 0.0898}
  eta_V: {variance: 0.0504}

equations: |
  BW = WT           # assumed
  PNA = 1 + t / 24  # days; assumed
  CL = TVCL * (1 + CL_PNA * (PNA - 4.5)) * (1 + CL_BW * (BW - 2.59)) * exp(eta_CL)
  V = TVV * (1 + V_WT * (WT - 2.70)) * exp(eta_V)

structure: {compartments: 1}

observations:
  concentration:
    prediction: central / V
    sd: prop_sd * prediction
