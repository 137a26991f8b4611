# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Test whether models can recognise the standard echocardiographic view and judge whether the image is good enough to read. Nothing on disease.
rows_per_patient: 4
columns:
  study_uid: "1.2.840.99.{p}"
  frame: "tte_{n:05}.jpg"
  acq_dt: {patient: {date: "%d/%m/%Y"}}
  bsa_m2: {patient: {range: [1.40, 2.4]}}
  htn: {patient: [0, 1]}
  nt_probnp: {patient: {range: [30, 5200]}}
  machine: {patient: [Vivid E95, EPIQ CVx]}
  operator_level: {patient: [trainee, sonographer, cardiologist]}
  window_lbl: [PLAX, PSAX, A4C, A2C, subcostal]
  img_qual: [good, good, adequate, poor]
  lvef_pct: {patient: {range: [20, 70]}}
  peric_eff: {patient: [absent, absent, present]}
  mr_severity: {patient: [none, mild, moderate, severe]}
  cv_fold: {patient: [0, 1, 2, 3, 4]}
reference:
  - {type: view_identification, answer_field: "window_lbl"}
  - {type: image_quality_assessment, answer_field: "img_qual"}
