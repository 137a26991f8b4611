# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: We need questions on the Bethesda category and on nuclear morphology of cervical cells.
rows_per_patient: 4
columns:
  CellImage: "cell{n:05}.bmp"
  SlideNo: "LBC{p:03}"
  WomanAge: {patient: {range: [25, 64]}}
  hrHPV: {patient: [HPV16, HPV18, other, negative]}
  Vaccinated: {patient: ["Yes", "No", Not recorded]}
  Prep: ThinPrep
  Objective: 40x
  InFocus: [sharp, sharp, blurred]
  Chromatin: [fine, coarse, smudged]
  NuclearMembrane: [smooth, irregular]
  NucArea_um2: {range: [28.0, 190.0]}
  TBS: [NILM, ASC-US, LSIL, ASC-H, HSIL]
  ColpoReferral: {by: TBS, map: {NILM: "No"}, else: ["Yes", "Yes", "No"]}
reference:
  - {type: assessment_category, answer_field: "TBS"}
  - {type: finding_attribute, answer_field: "Chromatin"}
  - {type: finding_attribute, answer_field: "NuclearMembrane"}
