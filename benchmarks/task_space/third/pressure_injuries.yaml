# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Assess vision-language models on bedside photographs of pressure injuries.
rows_per_patient: 2
columns:
  PID: "W{p:03}"
  PhotoRef: "wound_{n:04}.jpg"
  Ward: {patient: [ICU, geriatrics, spinal unit]}
  Braden: {patient: {range: [8, 20]}}
  Alb: {patient: {range: [1.9, 4.4]}}
  DM: {patient: [0, 1]}
  Loc: [sacrum, heel, trochanter, ischium, elbow]
  Stg: [1, 2, 3, 4]
  Bed: {by: Stg, map: {1: "n/a"}, else: [granulation, slough, eschar, epithelialising]}
  Mac: [0, 0, 1, 9]
  Odr: [0, 0, 1]
  Area: {range: [0.5, 48]}
  Drs: {some: [foam, alginate, hydrocolloid, NPWT], join: " + "}
  WBox: "{x},{y},{w},{h}"
  Set: {patient: [dev, dev, holdout]}
dictionary:
  PID: Study number
  PhotoRef: Photograph file; one wound per photograph
  Ward: Admitting ward
  Braden: Braden risk score at admission, from the nursing assessment
  Alb: Serum albumin (g/dL)
  DM: History of diabetes (1 = yes, 0 = no)
  Loc: Body site shown in the photograph
  Stg: Pressure injury stage (1 = stage 1, 2 = stage 2, 3 = stage 3, 4 = stage 4)
  Bed: Predominant appearance of the wound bed
  Mac: Periwound maceration visible (0 = no, 1 = yes, 9 = not assessed)
  Odr: Malodour noticed at dressing change (0 = no, 1 = yes)
  Area: Wound area by ruler (cm2)
  Drs: Dressings prescribed after the photograph
  WBox: Bounding box of the wound in pixels (x, y, width, height)
  Set: Data partition
reference:
  - {type: anatomy_identification, answer_field: "Loc"}
  - {type: severity_grading, answer_field: "Stg"}
  - {type: finding_attribute, answer_field: "Bed"}
  - {type: finding_presence, answer_field: "Mac"}
  - {type: detection, answer_field: "WBox"}
