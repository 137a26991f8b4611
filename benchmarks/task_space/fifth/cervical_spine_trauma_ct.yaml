# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Evaluate report writing and AO Spine classification on subaxial cervical spine CT after trauma. Other tasks are out of scope.
columns:
  "Case #": "{n}"
  Image: "cspine_{n:03}_sag.png"
  ED arrival: {date: "%m/%d/%Y"}
  Age/Sex: {prose: [{range: [17, 93]}, [M, M, F]]}
  MOI: [MVC, fall from standing, fall from height, diving, assault]
  GCS: [15, 15, 15, 14, 9, 3]
  ASIA grade: [E, E, E, D, C, A]
  Anticoag: ["", "", "", X]
  Slice thk: [0.625, 1.0, 2.0]
  Level: [C3, C4, C5, C6, C7]
  AO Spine type: [A0, A1, A2, A3, A4, B2, C]
  Retropulsion: {by: AO Spine type, map: {A3: "Yes", A4: "Yes"}, else: "No"}
  Prevert. swelling: ["Yes", "No"]
  Rad report (final): {prose: ["TECHNIQUE: Unenhanced CT of the cervical spine. FINDINGS:", {by: AO Spine type, map: {A0: There is a spinous process fracture., A1: One endplate is wedged and the posterior wall is intact., A2: A coronal split crosses both endplates., A3: A burst fracture involves one endplate and the posterior wall., A4: A burst fracture involves both endplates and the posterior wall., B2: The interspinous space is widened with flexion deformity.}, else: There is anterior translation with facet dislocation.}, {by: Prevert. swelling, map: {"Yes": The prevertebral soft tissues are thickened.}, else: The prevertebral soft tissues are normal.}, [The craniocervical junction is intact., There is multilevel spondylosis., Bone density appears reduced.], "IMPRESSION: Acute injury at", {by: Level, map: {C3: C3., C4: C4., C5: C5., C6: C6.}, else: C7.}]}
  Dispo: [collar, collar, ACDF, posterior fusion]
  LOS (d): {range: [1, 34]}
reference:
  - {type: assessment_category, answer_field: "AO Spine type"}
  - {type: report_generation, answer_field: "Rad report (final)"}
