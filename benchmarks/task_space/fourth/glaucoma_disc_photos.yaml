# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: See how well multimodal models assess the optic nerve head on disc photographs from a glaucoma clinic.
rows_per_patient: 2
file: xlsx
columns:
  Photo ref: "ONH-{n:04}.jpg"
  Hosp no (anon): "G{p:04}"
  Ethnicity: {patient: [White, Black, Asian, Not stated]}
  FHx glaucoma: {patient: [Y, N, N]}
  IOP mmHg: {range: [9, 34]}
  CCT: {range: [470, 610]}
  Drops: {some: [latanoprost, timolol, dorzolamide, brimonidine], join: " + "}
  VF MD (dB): {range: [-22.00, 1.50]}
  Camera: Kowa WX3D
  Photo type: [colour, colour, red-free]
  Gradability: [good, good, borderline, poor]
  vCDR: {range: [0.20, 0.95]}
  Disc shape: [round, vertically oval, tilted]
  Disc haem: [N, N, N, Y]
  RNFL defect: [N, Y, Y, N, "?"]
  PPA: ["", "", Y]
  DDLS stage: [1, 2, 3, 4, 5, 6, 7, 8]
  Clinic code: [GL1, GL4, VC2]
reference:
  - {type: modality_identification, answer_field: "Photo type"}
  - {type: image_quality_assessment, answer_field: "Gradability"}
  - {type: anatomy_attribute, answer_field: "Disc shape"}
  - {type: finding_presence, answer_field: "Disc haem"}
  - {type: finding_presence, answer_field: "RNFL defect"}
  - {type: severity_grading, answer_field: "DDLS stage"}
