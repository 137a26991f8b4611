# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: We want a broad evaluation of multimodal models on point-of-care lung ultrasound frames from our emergency department.
rows_per_patient: 4
columns:
  record_id: "{p}"
  frame_png: "lus_{p:03}_{n:04}.png"
  age_yrs: {patient: {range: [19, 93]}}
  copd_hx: {patient: [0, 0, 1]}
  spo2_triage: {patient: {range: [81, 100]}}
  ntprobnp: {patient: [{range: [40, 9000]}, {range: [40, 900]}, "-99"]}
  us_machine: {patient: [Butterfly iQ+, Sonosite PX, Venue Go]}
  depth_cm: [8, 10, 12, 15]
  img_qual: [good, good, adequate, poor]
  lus_score: [0, 1, 2, 3]
  pl_line: [smooth, irregular, fragmented]
  eff: [0, 0, 1]
  air_bg: {by: lus_score, map: {3: [0, 1]}, else: ""}
  q7: [a, b, c]
  dispo: {patient: [home, ward, ICU]}
  form_complete: 2
  fold: {patient: [0, 1, 2, 3, 4]}
dictionary:
  record_id: REDCap participant number
  frame_png: Exported frame
  copd_hx: Known COPD (1 = yes, 0 = no)
  spo2_triage: Oxygen saturation at triage, %
  ntprobnp: NT-proBNP in pg/mL; -99 = not drawn
  img_qual: Technical quality of the frame
  lus_score: Aeration loss in this frame (0 = normal A-lines, 1 = separated B-lines, 2 = coalescent B-lines, 3 = consolidation)
  pl_line: Appearance of the pleural line
  eff: Pleural effusion in the frame (1 = present, 0 = absent)
  air_bg: Air bronchograms within the consolidation (1 = yes, 0 = no); empty without consolidation
  dispo: Where the patient went after the ED
reference:
  - {type: image_quality_assessment, answer_field: "img_qual"}
  - {type: severity_grading, answer_field: "lus_score"}
  - {type: anatomy_attribute, answer_field: "pl_line"}
  - {type: finding_presence, answer_field: "eff"}
  - {type: finding_attribute, answer_field: "air_bg"}
