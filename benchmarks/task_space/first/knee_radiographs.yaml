# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Only osteoarthritis severity grading on knee X-rays is of interest.
columns:
  ID: "9{n:06}"
  FILE: "9{n:06}.png"
  SITE: [A, B, C, D]
  AGE: {range: [45, 79]}
  BMI: {range: [19.0, 41.0]}
  WOMAC_PAIN: {range: [0, 20]}
  PRIOR_INJURY: [Y, N, N]
  KL_GRADE: [0, 1, 2, 3, 4]
  JSN_MEDIAL: [none, mild, moderate, severe]
  CHONDROCALCINOSIS: [absent, absent, present]
  MIN_JSW_MM: {range: [0.5, 6.5]}
  TKR_WITHIN_5Y: [0, 0, 0, 1]
  V00XRC: [1, 2, 7]
reference:
  - {type: severity_grading, answer_field: "KL_GRADE"}
  - {type: severity_grading, answer_field: "JSN_MEDIAL"}
