# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: I would like to cover everything these prostate MRI key images and their annotations allow.
file: xlsx
columns:
  Study ID: "PMR{n:03}"
  Key image: "PMR{n:03}.png"
  Scan date: {date: "%d/%m/%Y"}
  PSA density: {range: [0.04, 0.70]}
  Prior biopsy: [naive, negative, active surveillance]
  Field strength: [1.5T, 3T]
  Sequence: [T2W, ADC, DWI, DCE]
  Zone: [peripheral zone, transition zone, central zone, anterior fibromuscular stroma]
  Lesion shape: [round, lenticular, wedge-shaped, linear]
  Lesion border: [circumscribed, obscured, ill-defined]
  PI-RADS v2.1: [2, 3, 4, 5]
  Targeted biopsy result: [benign, malignant, pending]
  Lesion box: "{x} {y} {x2} {y2}"
  Reader: [R1, R2]
  Cat: [K, L, Q]
reference:
  - {type: modality_identification, answer_field: "Sequence"}
  - {type: anatomy_identification, answer_field: "Zone"}
  - {type: finding_attribute, answer_field: "Lesion shape"}
  - {type: finding_attribute, answer_field: "Lesion border"}
  - {type: assessment_category, answer_field: "PI-RADS v2.1"}
  - {type: pathology_status, answer_field: "Targeted biopsy result"}
  - {type: detection, answer_field: "Lesion box"}
