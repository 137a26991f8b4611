# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Build a benchmark of how well vision-language models read shoulder MRI key images.
file: xlsx
columns:
  Study No.: "SH{n:04}"
  Key img: "SH{n:04}_key.png"
  Age (y): {range: [28, 79]}
  Dominant arm: [R, R, R, L]
  Hx of trauma: [Y, N, N]
  ASES score: {range: [18, 92]}
  Magnet: [1.5T, 3T]
  Plane: [coronal oblique, coronal oblique, sagittal oblique, axial]
  Seq: [PD FS, T2 FS, T1]
  SSP tendon: [intact, tendinosis, partial-thickness tear, full-thickness tear]
  Retraction (mm): {by: SSP tendon, map: {full-thickness tear: {range: [4, 42]}}, else: n/a}
  Patte stage: {by: SSP tendon, map: {full-thickness tear: [I, II, III]}, else: n/a}
  Goutallier: [0, 0, 1, 2, 3, 4]
  Acromion shape: [flat, curved, curved, hooked]
  Jt effusion: [Y, N]
  Labral cyst: ["", "", "", "", x]
  Surgery within 1y: [Y, N]
  Rdr: [R1, R2]
reference:
  - {type: view_identification, answer_field: "Plane"}
  - {type: modality_identification, answer_field: "Seq"}
  - {type: finding_type, answer_field: "SSP tendon"}
  - {type: severity_grading, answer_field: "Patte stage"}
  - {type: severity_grading, answer_field: "Goutallier"}
  - {type: anatomy_attribute, answer_field: "Acromion shape"}
  - {type: finding_presence, answer_field: "Jt effusion"}
