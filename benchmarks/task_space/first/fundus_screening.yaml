# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: We want to test grading of diabetic retinopathy and judging whether a fundus photograph is of adequate quality.
rows_per_patient: 2
columns:
  img: "{p:04}_{n}.jpeg"
  pid: "DR{p:04}"
  age: {patient: {range: [35, 84]}}
  dm_years: {patient: {range: [1, 30]}}
  hba1c: {patient: {range: [5.5, 12.0]}}
  insulin: {patient: ["yes", "no"]}
  camera: [Canon CR-2, Topcon NW400]
  img_qual: [good, good, usable, reject]
  dr_icdr: {by: img_qual, map: {reject: NA}, else: [0, 0, 1, 2, 3, 4]}
  drusen: [0, 0, 1]
  cdr: {range: [0.20, 0.85]}
  grader: [G1, G2, G3]
dictionary:
  img: File name of the photograph
  pid: Participant
  dm_years: Years since diabetes was diagnosed
  insulin: Self-reported use of insulin
  img_qual: Overall quality of the photograph
  dr_icdr: "Retinopathy on the international scale: 0 = none, 1 = mild NPDR, 2 = moderate NPDR, 3 = severe NPDR, 4 = PDR"
  drusen: "Drusen seen: 0 = absent, 1 = present"
  cdr: Vertical cup-to-disc ratio
reference:
  - {type: image_quality_assessment, answer_field: "img_qual"}
  - {type: severity_grading, answer_field: "dr_icdr"}
