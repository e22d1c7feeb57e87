name: phenobarbital-voller-2017
source: Völler et al. 2017, Eur J Pharm Sci 109:S90-S97, doi:10.1016/j.ejps.2017.05.026
notes: |
  Transcribed from secondary sources, not from the paper's own tables. Not for dosing.
  Phenobarbital in 53 newborns (229 levels). There is one source, a transcription of the NONMEM listing
  DDMODEL00000256, and it gives no ranges. Clearance is taken at the postnatal age of each record, as in NONMEM.
  Every dose is intravenous. For oral doses (KA 50/h, bioavailability 0.594), make a copy in which the last two lines
  of this note replace the line `structure:`, and give every dose a CMT: 1 if oral, 2 if intravenous.
  structure: {compartments: 1, absorption: first_order}
  dosing: {depot: {bioavailability: 0.594}}
units: {time: h, dose: mg, concentration: mg/L}

covariates:
  WT: {unit: kg, changes: measured, description: current weight}
  BW: {unit: kg, changes: planned, description: birth weight}
  AGE0: {unit: days, changes: planned, description: postnatal age at time 0}
covariate_carry: next

parameters:
  TVCL: {value: 0.00909, lower: 0}
  CL_PNA: 0.0533
  CL_BW: 0.369
  TVV: {value: 2.38, lower: 0}
  V_WT: 0.309
  prop_variance: {value: 0.0258, lower: 0}

random_effects:
  eta_CL: {variance: 0.0898}
  eta_V: {variance: 0.0504}

equations: |
  PNA = AGE0 + t / 24  # postnatal age in days
  CL = TVCL * (1 + CL_PNA * (PNA - 4.5)) * (1 + CL_BW * (BW - 2.59)) * exp(eta_CL)
  V = TVV * (1 + V_WT * (WT - 2.70)) * exp(eta_V)
  KA = 50  # used only with a depot: see the notes

structure: {compartments: 1}

observations:
  concentration:
    prediction: central / V
    sd: sqrt(prop_variance) * prediction
