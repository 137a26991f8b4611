# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Benchmark VLMs on transvaginal ultrasound of adnexal masses, covering whatever the annotations support.
columns:
  record_id: "{p}"
  redcap_event_name: baseline_arm_1
  us_image: "adx{n:04}.png"
  menop_status: [pre, post]
  parity: [0, 1, 2, 3]
  ca125_u_ml: {range: [5, 900]}
  centre: [LEU, ROM, MAL, LON]
  us_mode: [greyscale, greyscale, colour Doppler]
  locularity: [unilocular, multilocular, unilocular-solid, multilocular-solid, solid]
  cyst_content_echo: {by: locularity, map: {solid: not applicable}, else: [anechoic, low-level, ground glass, mixed]}
  ascites_yn: [0, 0, 1]
  max_diam_mm: {range: [18, 190]}
  orads_us: [2, 3, 4, 5]
  histo_dx: [endometrioma, mature teratoma, serous cystadenoma, high-grade serous carcinoma, clear cell carcinoma]
  histo_code: {by: histo_dx, map: {endometrioma: 11, mature teratoma: 12, serous cystadenoma: 14, high-grade serous carcinoma: 31, clear cell carcinoma: 34}}
  outcome: {by: histo_code, map: {31: malignant, 34: malignant}, else: benign}
  surg_approach: [laparoscopy, laparotomy]
  form_complete: [2, 2, 2, 1]
reference:
  - {type: modality_identification, answer_field: "us_mode"}
  - {type: finding_attribute, answer_field: "locularity"}
  - {type: finding_attribute, answer_field: "cyst_content_echo"}
  - {type: finding_presence, answer_field: "ascites_yn"}
  - {type: assessment_category, answer_field: "orads_us"}
  - {type: diagnosis, answer_field: "histo_dx"}
  - {type: pathology_status, answer_field: "outcome"}
