# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Find out what vision-language models understand of second-trimester fetal ultrasound images.
rows_per_patient: 3
columns:
  Image_name: "Patient{p:05}_{n}.png"
  Patient_num: "{p}"
  Maternal_age: {patient: {range: [18, 44]}}
  Parity: {patient: [0, 1, 2, 3]}
  GA_weeks: {patient: {range: [18.0, 24.0]}}
  GDM: {patient: ["no", "no", "yes"]}
  Structure: [fetal brain, fetal brain, fetal abdomen, fetal femur, fetal thorax, maternal cervix]
  Brain_plane: {by: Structure, map: {fetal brain: [trans-thalamic, trans-cerebellar, trans-ventricular]}, else: N/A}
  Ventriculomegaly: {by: Structure, map: {fetal brain: ["no", "no", "yes"]}, else: N/A}
  Image_adequacy: [adequate, adequate, suboptimal, inadequate]
  px_size_mm: {range: [0.060, 0.240]}
  US_Machine: [Voluson E6, Voluson S10, Aloka]
  Operator: [Op. 1, Op. 2, Op. 3]
  Birthweight_g: {patient: {range: [2100, 4300]}}
  Train: [1, 1, 0]
reference:
  - {type: anatomy_identification, answer_field: "Structure"}
  - {type: view_identification, answer_field: "Brain_plane"}
  - {type: finding_presence, answer_field: "Ventriculomegaly"}
  - {type: image_quality_assessment, answer_field: "Image_adequacy"}
