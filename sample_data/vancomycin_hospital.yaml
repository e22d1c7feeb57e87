# Simulated patients, laid out as a hospital's export.
file: vancomycin_hospital.xlsx
columns: {ID: Patient, TIME: Date and time, AMT: Dose (mg), DUR: Infusion (min), DV: Vancomycin (µg/mL),
          CREAT: Creatinine (µmol/L), WT: Weight (kg), HT: Height (cm), DIAL: Dialysis}
units: {time: min, dose: mg, concentration: µg/mL}
timezone: Europe/Berlin
derive: {SCR: CREAT / 88.4}
cohort: simulated-hospital
