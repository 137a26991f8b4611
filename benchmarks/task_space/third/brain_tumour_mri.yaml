# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Evaluate general and medical VLMs on preoperative brain tumour MRI.
rows_per_patient: 3
columns:
  SubjectID: "sub-{p:03}"
  SlicePath: "derivatives/png/{n:05}.png"
  Sex: {patient: [male, female]}
  KPS: {patient: [60, 70, 80, 90, 100]}
  FieldStrength: {patient: [1.5T, 3T]}
  Sequence: [T1, T1+C, T2, FLAIR]
  Plane: [axial, axial, coronal, sagittal]
  TumorType: {patient: [glioblastoma, meningioma, pituitary adenoma, vestibular schwannoma]}
  ClassIdx: {by: TumorType, map: {glioblastoma: 0, meningioma: 1, pituitary adenoma: 2, vestibular schwannoma: 3}}
  PeritumoralEdema: ["yes", "no"]
  MidlineShift: [x, "", "", ""]
  TumorVol_cc: {patient: {range: [1.0, 85]}}
  bb_left: "{x}"
  bb_top: "{y}"
  bb_width: "{w}"
  bb_height: "{h}"
  ExtentOfResection: {patient: [GTR, STR, biopsy]}
  OS_days: {patient: {range: [60, 2100]}}
reference:
  - {type: modality_identification, answer_field: "Sequence"}
  - {type: view_identification, answer_field: "Plane"}
  - {type: diagnosis, answer_field: "TumorType"}
  - {type: finding_presence, answer_field: "PeritumoralEdema"}
  - {type: detection, answer_field: "bb_left"}
  - {type: visual_grounding, answer_field: "bb_left"}
