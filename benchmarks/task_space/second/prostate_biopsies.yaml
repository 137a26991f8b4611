# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Evaluate foundation models on prostate needle biopsy histology.
rows_per_patient: 2
columns:
  tile: "core_{n:04}.png"
  case.id: "S21-{p:04}"
  age.at.bx: {patient: {range: [49, 84]}}
  psa: {patient: {range: [2.1, 48.0]}}
  dre: {patient: [normal, suspicious]}
  stain: H&E
  scanner: [Aperio AT2, Hamamatsu S360]
  core.status: [benign, malignant, malignant]
  isup.gg: {by: core.status, map: {malignant: [1, 2, 3, 4, 5]}, else: NA}
  cribriform: {by: core.status, map: {malignant: [present, absent]}, else: NA}
  pni: {by: core.status, map: {malignant: ["yes", "no", "no"]}, else: NA}
  inflammation: [noted, "", "", ""]
  tumour.len.mm: {by: core.status, map: {malignant: {range: [0.5, 15.0]}}, else: NA}
  bcr: {patient: [0, 0, 1]}
  batch: [b1, b2, b3]
reference:
  - {type: pathology_status, answer_field: "core.status"}
  - {type: severity_grading, answer_field: "isup.gg"}
  - {type: finding_presence, answer_field: "cribriform"}
  - {type: finding_presence, answer_field: "pni"}
