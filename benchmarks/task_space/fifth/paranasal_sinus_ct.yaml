# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Test general and medical VLMs on key slices from paranasal sinus CT.
rows_per_patient: 3
columns:
  slice_png: "sinus/{p:03}/{n:04}.png"
  study_no: "ENT{p:04}"
  age_yrs: {patient: {range: [18, 77]}}
  asthma: {patient: [0, 0, 1]}
  prior_fess: {patient: [0, 0, 0, 1]}
  snot22: {patient: {range: [8, 88]}}
  eos_abs: {patient: {range: [0.02, 1.10]}}
  kvp: 120
  recon_plane: [coronal, coronal, axial, sagittal]
  sinus: [maxillary, maxillary, frontal, anterior ethmoid, sphenoid]
  opacification: [none, partial, partial, complete]
  air_fluid_level: {by: opacification, map: {partial: [absent, present]}, else: absent}
  wall_sclerosis: [absent, absent, absent, present]
  concha_bullosa: [x, "", "", ""]
  mucosa_mm: {by: opacification, map: {none: {range: [0.2, 1.0]}, partial: {range: [2.0, 12.0]}}, else: NA}
  cls: [K1, K2, K4]
  subset: {patient: [dev, dev, holdout]}
reference:
  - {type: view_identification, answer_field: "recon_plane"}
  - {type: anatomy_identification, answer_field: "sinus"}
  - {type: severity_grading, answer_field: "opacification"}
  - {type: finding_presence, answer_field: "air_fluid_level"}
  - {type: finding_presence, answer_field: "wall_sclerosis"}
