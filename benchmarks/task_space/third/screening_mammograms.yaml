# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Build a benchmark of how well vision-language models interpret screening mammograms.
rows_per_patient: 4
columns:
  anon_pid: "MG{p:05}"
  png: "ffdm/{n:06}.png"
  age_at_exam: {patient: {range: [40, 79]}}
  fam_hx_bc: {patient: [Y, N, N, N]}
  HRT_use: {patient: [never, former, current, unknown]}
  vendor: {patient: [Hologic Selenia, GE Senographe Pristina]}
  kVp: {range: [26, 33]}
  proj: [CC, MLO]
  ACR_dens: {patient: [a, b, b, c, c, d]}
  abn_type: [mass, mass, calcification, architectural distortion, focal asymmetry]
  mass_margins: {by: abn_type, map: {mass: [circumscribed, obscured, microlobulated, indistinct, spiculated]}, else: N/A}
  calc_distrib: {by: abn_type, map: {calcification: [grouped, segmental, linear, regional]}, else: N/A}
  BI-RADS: [2, 3, 4A, 4B, 4C, 5]
  bx_result: {by: BI-RADS, map: {2: no biopsy, 3: [no biopsy, benign], 4A: [benign, benign, malignant], 5: malignant}, else: [benign, malignant]}
  recalled: {by: BI-RADS, map: {2: 0}, else: 1}
  rad_id: [R1, R2, R3, R4]
  subset: {patient: [training, training, test]}
reference:
  - {type: view_identification, answer_field: "proj"}
  - {type: anatomy_attribute, answer_field: "ACR_dens"}
  - {type: finding_type, answer_field: "abn_type"}
  - {type: finding_attribute, answer_field: "mass_margins"}
  - {type: finding_attribute, answer_field: "calc_distrib"}
  - {type: assessment_category, answer_field: "BI-RADS"}
  - {type: pathology_status, answer_field: "bx_result"}
