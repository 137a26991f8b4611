# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Focus on describing meniscal tears. We want questions on the tear's morphology and characteristics, and nothing about acquisition, localisation or other structures.
columns:
  key_image: "kmr-{n:04}.png"
  MRN_hash: "h{p:05}c"
  age: {range: [15, 69]}
  injury mech: [pivot, contact, squatting, atraumatic, "?"]
  Tegner: {range: [1, 9]}
  McMurray: [pos, neg, not recorded]
  magnet: [1.5T, 3T]
  sequence: [PD FS, T2 FS, PD]
  plane: [sag, cor]
  tear pattern: [horizontal, radial, longitudinal, bucket-handle, complex]
  displaced fragment: {by: tear pattern, map: {bucket-handle: y, complex: [y, n]}, else: [n, n, n, y]}
  tear signal: [intermediate, fluid-like]
  tear length mm: {range: [4, 32]}
  ACL: [intact, intact, partial tear, complete tear]
  jt effusion: [y, n]
  tear bbox: "({x}, {y}, {x2}, {y2})"
  op: [repair, partial meniscectomy, conservative]
reference:
  - {type: finding_attribute, answer_field: "tear pattern"}
  - {type: finding_attribute, answer_field: "displaced fragment"}
  - {type: finding_attribute, answer_field: "tear signal"}
