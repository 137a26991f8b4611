# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Can models grade and stage fatty liver disease on biopsy images? Restrict the benchmark to the histological scores.
rows_per_patient: 2
columns:
  wsi.region: "LB{p:03}_r{n}.png"
  subj.id: "NF-{p:03}"
  bmi: {patient: {range: [23.0, 46.0]}}
  t2dm: {patient: ["TRUE", "FALSE"]}
  alt.u.l: {patient: {range: [18, 190]}}
  fib4: {patient: {range: [0.50, 4.80]}}
  trial.arm: {patient: [placebo, low dose, high dose]}
  stain: [H&E, H&E, Masson trichrome]
  scan.mag: 20x
  core.length.mm: {patient: {range: [11, 32]}}
  steatosis.grade: [0, 1, 1, 2, 3]
  lob.inflam.score: {by: stain, map: {H&E: [0, 1, 1, 2, 3]}, else: NA}
  ballooning.score: {by: stain, map: {H&E: [0, 1, 2]}, else: NA}
  fibrosis.stage: {by: stain, map: {Masson trichrome: [F0, F1, F2, F3, F4]}, else: NA}
  mallory.bodies: [absent, absent, present]
  reader: [path1, path2]
  cv.fold: {patient: [1, 2, 3, 4, 5]}
reference:
  - {type: severity_grading, answer_field: "steatosis.grade"}
  - {type: severity_grading, answer_field: "lob.inflam.score"}
  - {type: severity_grading, answer_field: "ballooning.score"}
  - {type: severity_grading, answer_field: "fibrosis.stage"}
