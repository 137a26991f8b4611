# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Benchmark disease classification and the presence of retinal fluid on macular OCT B-scans.
rows_per_patient: 2
columns:
  bscan: "oct_{n:04}.tif"
  eye_id: "E{p:03}"
  yob: {patient: {range: [1932, 1975]}}
  BCVA (logMAR): {range: [0.00, 1.30]}
  n_injections: {range: [0, 24]}
  drug: {patient: [aflibercept, ranibizumab, none]}
  device: Spectralis
  CST um: {range: [190, 620]}
  IRF: [0, 1]
  SRF: [0, 0, 1]
  scan_quality: [good, fair, poor]
  condition: {patient: [neovascular AMD, diabetic macular edema, retinal vein occlusion, central serous chorioretinopathy]}
  cls: {by: condition, map: {neovascular AMD: 0, diabetic macular edema: 1, retinal vein occlusion: 2}, else: 3}
dictionary:
  bscan: File of the foveal B-scan
  yob: Year of birth
  CST um: Central subfield thickness in micrometres, from the device
  IRF: Intraretinal fluid (0 = absent, 1 = present)
  SRF: Subretinal fluid (0 = absent, 1 = present)
  condition: Diagnosis confirmed by a retina specialist
  cls: Numeric class for training
reference:
  - {type: diagnosis, answer_field: "condition"}
  - {type: finding_presence, answer_field: "IRF"}
  - {type: finding_presence, answer_field: "SRF"}
