name: vancomycin-colin-2019
source: Colin et al. 2019, Clin Pharmacokinet 58:767-780, doi:10.1007/s40262-018-0727-5
notes: |
  Transcribed from secondary sources, not from the paper's own tables. Not for dosing.
  Intravenous vancomycin in 2,554 patients of 14 studies, from neonates to the elderly. The sources give no ranges.
  Renal function is creatinine relative to the value expected at the patient's age.
  Postmenstrual age assumes birth at 40 weeks: for a preterm infant, give AGE from the due date (negative before it).
  The effects of heel-prick sampling are left out.
  The age factors are not divided by their values at 35 years; one version does so, which raises clearance by 30%.
  CL and Q scale with the individual volumes, as in two versions; a third scales them by weight, which gives the same
  typical values. Variances are ln(1 + CV^2).
units: {time: h, dose: mg, concentration: mg/L}

covariates:
  AGE: {unit: years, changes: planned}
  WT: {unit: kg, changes: measured}
  SCR: {unit: mg/dL, changes: measured, description: serum creatinine}
  HAEM: {range: [0, 1], changes: measured, description: "1 with a haematological malignancy, else 0"}
covariate_carry: next

parameters:
  TVCL: {value: 5.31, lower: 0}
  TVV1: {value: 42.9, lower: 0}
  TVQ: {value: 3.22, lower: 0}
  TVV2: {value: 41.7, lower: 0}
  MATURATION_WEEKS: {value: 46.4, lower: 0}
  MATURATION_HILL: {value: 2.89, lower: 0}
  DECLINE_YEARS: {value: 61.6, lower: 0}
  DECLINE_HILL: {value: 2.24, lower: 0}
  CL_SCR: 0.649
  CL_HAEM: {value: 1.294, lower: 0}
  prop_sd: {value: 0.215, lower: 0}
  add_sd: {value: 1.23, lower: 0}

random_effects:
  eta_CL: {lognormal_cv: 0.279}
  eta_V1: {lognormal_cv: 0.273}
  eta_V2: {lognormal_cv: 0.979}

equations: |
  PMA = AGE + 40 / 52  # postmenstrual age in years
  MATURATION = 1 / (1 + (MATURATION_WEEKS / (52 * PMA))^MATURATION_HILL)
  DECLINE = 1 / (1 + (PMA / DECLINE_YEARS)^DECLINE_HILL)
  SCR_EXPECTED = exp(-1.228 + 0.672 * log10(PMA) + 6.27 * exp(-3.11 * PMA))
  RENAL = exp(-CL_SCR * (SCR - SCR_EXPECTED))
  V1 = TVV1 * WT / 70 * exp(eta_V1)
  V2 = TVV2 * WT / 70 * exp(eta_V2)
  CL = TVCL * (V1 / TVV1)^0.75 * MATURATION * DECLINE * RENAL * CL_HAEM^HAEM * exp(eta_CL)
  Q = TVQ * (V2 / TVV2)^0.75

structure: {compartments: 2}

observations:
  concentration:
    prediction: central / V1
    sd: sqrt(add_sd^2 + (prop_sd * prediction)^2)
