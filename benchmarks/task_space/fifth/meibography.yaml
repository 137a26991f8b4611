# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Assess image-reading ability of multimodal models on infrared meibography from a dry eye cohort.
rows_per_patient: 4
columns:
  fileName: "mg_{n:04}.png"
  subjectCode: "DE{p:03}"
  ageYears: {patient: {range: [20, 81]}}
  clWearer: {patient: ["true", "false", "false"]}
  screenHoursPerDay: {patient: {range: [1, 12]}}
  osdiCategory: {patient: [normal, mild, moderate, severe]}
  tbutSec: {range: [1.5, 14.0]}
  schirmerMm: {range: [2, 28]}
  instrument: Keratograph 5M
  lid: [upper, lower]
  gradability: [good, good, good, fair, ungradable]
  meiboscore: {by: gradability, map: {ungradable: "-1"}, else: [0, 1, 1, 2, 3]}
  glandTortuosity: {by: gradability, map: {ungradable: ""}, else: [straight, mildly tortuous, markedly tortuous]}
  ghostGlands: {by: gradability, map: {ungradable: ""}, else: ["false", "false", "true"]}
  siteId: {patient: [S01, S02]}
dictionary:
  clWearer: Wears contact lenses
  osdiCategory: Symptom severity from the OSDI questionnaire
  tbutSec: Fluorescein tear break-up time
  lid: Which everted eyelid is shown
  gradability: Image quality as judged by the grader
  meiboscore: Gland loss grade. 0 = none, 1 = under one third, 2 = one to two thirds, 3 = over two thirds, -1 = not graded
  glandTortuosity: Overall course of the glands in the lid
  ghostGlands: Pale glands without normal architecture are visible
reference:
  - {type: anatomy_identification, answer_field: "lid"}
  - {type: image_quality_assessment, answer_field: "gradability"}
  - {type: severity_grading, answer_field: "meiboscore"}
  - {type: anatomy_attribute, answer_field: "glandTortuosity"}
  - {type: finding_presence, answer_field: "ghostGlands"}
