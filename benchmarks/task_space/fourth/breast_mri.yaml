# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: A comprehensive VQA benchmark for enhancing lesions on breast DCE-MRI.
columns:
  Patient ID: "BMR_{n:03}"
  Slice File: "BMR_{n:03}_sub1.png"
  Menopause: [pre, post, post, NC]
  BRCA: [not tested, not tested, negative, BRCA1, BRCA2]
  Manufacturer: [GE, SIEMENS, Philips]
  Contrast Agent: Gadovist
  BPE: [minimal, mild, moderate, marked]
  Lesion Type: [mass, mass, mass, non-mass enhancement, focus]
  Mass Margin: {by: Lesion Type, map: {mass: [circumscribed, irregular, spiculated]}, else: NA}
  NME Distribution: {by: Lesion Type, map: {non-mass enhancement: [focal, linear, segmental, regional]}, else: NA}
  Rim Enh.: {by: Lesion Type, map: {mass: ["yes", "no", "no"]}, else: NA}
  Max Diam (cm): {by: Lesion Type, map: {focus: {range: [0.3, 0.4]}}, else: {range: [0.7, 5.8]}}
  BI-RADS: [3, 4, 4, 5]
  Path Result: [invasive ductal carcinoma, invasive lobular carcinoma, DCIS, fibroadenoma, intraductal papilloma]
  B/M: {by: Path Result, map: {fibroadenoma: Benign, intraductal papilloma: Benign}, else: Malignant}
  Ki-67 (%): {by: B/M, map: {Malignant: {range: [3, 80]}}}
  x1: "{x}"
  y1: "{y}"
  x2: "{x2}"
  y2: "{y2}"
reference:
  - {type: anatomy_attribute, answer_field: "BPE"}
  - {type: finding_type, answer_field: "Lesion Type"}
  - {type: finding_attribute, answer_field: "Mass Margin"}
  - {type: finding_attribute, answer_field: "NME Distribution"}
  - {type: finding_attribute, answer_field: "Rim Enh."}
  - {type: assessment_category, answer_field: "BI-RADS"}
  - {type: diagnosis, answer_field: "Path Result"}
  - {type: pathology_status, answer_field: "B/M"}
  - {type: detection, answer_field: "x1"}
  - {type: visual_grounding, answer_field: "x1"}
