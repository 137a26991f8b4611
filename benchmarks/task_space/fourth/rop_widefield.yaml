# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Test only whether models can stage retinopathy of prematurity and judge if a photograph is good enough to read.
rows_per_patient: 4
columns:
  InfantID: "NICU-{p:03}"
  ImageName: "rop{n:05}.jpg"
  GA_wk: {patient: {range: [23, 32]}}
  BW_g: {patient: {range: [480, 1600]}}
  O2_days: {patient: {range: [0, 90]}}
  Multiple_birth: {patient: [singleton, singleton, twin]}
  ExamDate: {patient: {date: "%d/%m/%Y"}}
  Camera: {patient: [RetCam 3, RetCam Envision, ICON]}
  Field: [posterior pole, temporal, nasal, superior, inferior]
  ImgQuality: [Acceptable, Acceptable, Acceptable, Possibly acceptable, Not acceptable]
  ROP_Stage: {by: ImgQuality, map: {Not acceptable: ungradable}, else: [No ROP, Stage 1, Stage 2, Stage 3]}
  RetHaem: [present, absent, absent]
  Tx: {patient: [none, none, laser, bevacizumab]}
  DG: [0, 2, 8, 11]
  Set: {patient: [train, train, val, test]}
reference:
  - {type: severity_grading, answer_field: "ROP_Stage"}
  - {type: image_quality_assessment, answer_field: "ImgQuality"}
