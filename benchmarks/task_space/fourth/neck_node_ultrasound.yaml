# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Put together a benchmark on ultrasound of biopsied neck lymph nodes, as wide as the data allow.
columns:
  No.: "{n}"
  Image_name: "LN{n:04}.jpg"
  Age/yr: {range: [16, 84]}
  Known_primary: [none, none, oral cavity, thyroid, nasopharynx]
  LDH(U/L): [{range: [120, 780]}, {range: [120, 280]}, /]
  Probe: [L12-5, ML6-15, 14L5]
  US_mode: [B-mode, colour Doppler]
  Short_axis(mm): {range: [4.0, 29.0]}
  Node_shape: [oval, round, irregular]
  Fatty_hilum: [preserved, lost]
  Microcalc.: ["+", "-", "-"]
  Vascular_pattern: {by: US_mode, map: {colour Doppler: [hilar, peripheral, mixed, avascular]}, else: /}
  Hospital: Centre A
  Biopsy_method: [FNA, CNB, excision]
  Pathological_diagnosis: [reactive hyperplasia, tuberculous lymphadenitis, metastatic carcinoma, lymphoma, Kikuchi disease]
  Malignant(1/0): {by: Pathological_diagnosis, map: {metastatic carcinoma: 1, lymphoma: 1}, else: 0}
  BBOX: "[{x},{y},{w},{h}]"
  Remark: ["", "", "", "", re-exported from PACS, consent form scanned]
reference:
  - {type: modality_identification, answer_field: "US_mode"}
  - {type: finding_attribute, answer_field: "Node_shape"}
  - {type: finding_attribute, answer_field: "Fatty_hilum"}
  - {type: finding_attribute, answer_field: "Microcalc."}
  - {type: finding_attribute, answer_field: "Vascular_pattern"}
  - {type: diagnosis, answer_field: "Pathological_diagnosis"}
  - {type: pathology_status, answer_field: "Malignant(1/0)"}
  - {type: detection, answer_field: "BBOX"}
