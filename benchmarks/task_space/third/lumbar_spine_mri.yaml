# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Only grading. Can models grade degenerative change on lumbar spine MRI the way radiologists do?
rows_per_patient: 3
columns:
  pt: "{p:04}"
  disc_crop: "crops/{n:05}.png"
  age: {patient: {range: [25, 85]}}
  bmi: {patient: {range: [18.5, 39]}}
  ODI: {patient: {range: [4, 78]}}
  pain_severity: {patient: [mild, moderate, severe]}
  scanner: {patient: [Aera, Ingenia, Signa]}
  seq: T2 TSE
  level: [L2/3, L3/4, L4/5, L5/S1]
  pfirrmann_grade: [I, II, III, IV, V]
  canal_stenosis: [normal, mild, moderate, severe]
  herniation_morph: [none, bulge, protrusion, extrusion]
  listhesis: [0, 0, 0, 1]
  disc_ht_mm: {range: [3.0, 14]}
  q7: [1, 2, 3, 9]
  surgery_12m: {patient: ["no", "no", "yes"]}
reference:
  - {type: severity_grading, answer_field: "pfirrmann_grade"}
  - {type: severity_grading, answer_field: "canal_stenosis"}
