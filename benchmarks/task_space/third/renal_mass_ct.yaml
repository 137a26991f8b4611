# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: We only care whether models can tell benign from malignant renal masses on CT and name the histological subtype.
columns:
  case.id: "case_{p:05}"
  slice.file: "ax_{n:05}.png"
  age.at.nephrectomy: {range: [30, 86]}
  gender: [male, female]
  comorbidities: {some: [diabetes, hypertension, CKD, COPD, none], join: "|"}
  egfr.preop: {range: [28, 110]}
  contrast.phase: [corticomedullary, nephrographic, unenhanced]
  tumor.size.cm: {range: [1.2, 13]}
  growth.pattern: [exophytic, endophytic, mixed]
  necrosis: ["TRUE", "FALSE"]
  path.subtype: [clear_cell_rcc, clear_cell_rcc, papillary_rcc, chromophobe_rcc, oncocytoma, angiomyolipoma]
  is.malignant: {by: path.subtype, map: {oncocytoma: "FALSE", angiomyolipoma: "FALSE"}, else: "TRUE"}
  isup.grade: {by: path.subtype, map: {clear_cell_rcc: [1, 2, 3, 4], papillary_rcc: [1, 2, 3]}, else: NA}
  procedure: [partial, radical]
  bbox: "{x} {y} {x2} {y2}"
  vital.status: [censored, censored, dead]
reference:
  - {type: diagnosis, answer_field: "path.subtype"}
  - {type: pathology_status, answer_field: "is.malignant"}
