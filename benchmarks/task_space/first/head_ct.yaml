# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Test whether models can detect and localize intracranial hemorrhage and tell its type on head CT.
columns:
  "Accession #": "A77{n:04}"
  Slice file: "ct/{n:04}.png"
  Age: {range: [18, 95]}
  GCS: {range: [3, 15]}
  Anticoagulated?: [Y, N, N]
  Mechanism: [fall, MVC, assault, none]
  Kernel: [H30s, H40s, STANDARD]
  Motion artifact: [none, none, mild, severe]
  Bleed type: [epidural, subdural, subarachnoid, intraparenchymal, intraventricular]
  bbox: "[{x}, {y}, {x2}, {y2}]"
  MLS (mm): {range: [0.0, 14.0]}
  Surgery: [x, "", ""]
  30d mortality: [0, 0, 0, 1]
reference:
  - {type: finding_type, answer_field: "Bleed type"}
  - {type: detection, answer_field: "bbox"}
  - {type: visual_grounding, answer_field: "bbox"}
