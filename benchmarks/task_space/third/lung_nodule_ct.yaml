# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: We want to know how well multimodal models assess pulmonary nodules on single axial chest CT slices.
file: xlsx
columns:
  Case No.: "LN-{p:04}"
  Key slice: "slices/{n:04}.png"
  Age (y): {range: [45, 82]}
  Pack-years: {range: [0, 70]}
  CEA (ng/mL): {range: [0.5, 18]}
  Recon kernel: [B30f, B70f, STANDARD, LUNG]
  Slice thk (mm): ["1.0", "1.25", "2.5"]
  Lobe: [RUL, RML, RLL, LUL, LLL]
  Nodule attenuation: [solid, solid, part-solid, pure ground-glass]
  Spiculation: [present, absent, absent]
  Long axis (mm): {range: [5.0, 29]}
  Lung-RADS: [2, 3, 4A, 4B, 4X]
  Final pathology: [adenocarcinoma, adenocarcinoma, squamous cell carcinoma, hamartoma, granuloma, not resected]
  Benign/Malignant: {by: Final pathology, map: {hamartoma: B, granuloma: B, not resected: ""}, else: M}
  "ROI [x,y,w,h]": "[{x}, {y}, {w}, {h}]"
  F/U (months): {range: [3, 60]}
reference:
  - {type: anatomy_identification, answer_field: "Lobe"}
  - {type: finding_attribute, answer_field: "Nodule attenuation"}
  - {type: finding_attribute, answer_field: "Spiculation"}
  - {type: assessment_category, answer_field: "Lung-RADS"}
  - {type: diagnosis, answer_field: "Final pathology"}
  - {type: pathology_status, answer_field: "Benign/Malignant"}
  - {type: detection, answer_field: "ROI [x,y,w,h]"}
