# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Can models characterise the morphology of pancreatic cysts on EUS? We only want questions on lesion features, not diagnosis or localisation.
file: xlsx
columns:
  "#": "{n}"
  Still: "EUS {n:03}.bmp"
  M/F: [M, F, F]
  Prev. pancreatitis?: ["No", "No", "Yes"]
  CA 19-9: {range: [2, 420]}
  Fluid CEA: [{range: [1, 2400]}, {range: [1, 190]}, QNS]
  Echoendoscope: [GF-UCT180, EG-580UT]
  Site: [head, uncinate, body, tail]
  Size, mm: {range: [9, 68]}
  Locularity: [unilocular, oligocystic, microcystic]
  Cyst wall: [thin, thin, thick]
  Mural nodule?: ["No", "No", "Yes"]
  Cyst content: [anechoic, anechoic, echogenic debris, not recorded]
  Central scar: ["", "", "", "", "Yes"]
  Final dx: [BD-IPMN, MCN, serous cystadenoma, pseudocyst]
  Confirmed by: [resection, cytology, follow-up]
  ROI xywh: "{x},{y},{w},{h}"
reference:
  - {type: finding_attribute, answer_field: "Locularity"}
  - {type: finding_attribute, answer_field: "Cyst wall"}
  - {type: finding_attribute, answer_field: "Mural nodule?"}
  - {type: finding_attribute, answer_field: "Cyst content"}
