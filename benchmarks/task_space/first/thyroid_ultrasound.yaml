# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Build a benchmark of thyroid nodule assessment on ultrasound.
file: xlsx
columns:
  Nodule No.: "{n}"
  Image name: "thy{n:04}.jpg"
  Age (y): {range: [21, 80]}
  Gender: [Female, Female, Male]
  TSH (mIU/L): {range: [0.20, 6.50]}
  Family hx: ["No", "No", "Yes", unknown]
  US machine: [Philips EPIQ 7, GE Logiq E9, Mindray Resona 7]
  Max diameter (mm): {range: [4.0, 46.0]}
  Composition: [solid, solid, mixed cystic and solid, spongiform, cystic]
  Echogenicity: [hypoechoic, isoechoic, hyperechoic, very hypoechoic, n/a]
  Taller-than-wide: ["No", "No", "Yes"]
  Margins: [smooth, ill-defined, lobulated/irregular, extra-thyroidal extension]
  Echogenic foci: [none, comet-tail, macrocalcifications, rim, punctate]
  ACR TI-RADS: [TR1, TR2, TR3, TR4, TR5]
  Final path: [Benign, Benign, Malignant]
  label: {by: Final path, map: {Benign: 0, Malignant: 1}}
  ROI (x,y,w,h): "{x},{y},{w},{h}"
reference:
  - {type: finding_attribute, answer_field: "Composition"}
  - {type: finding_attribute, answer_field: "Echogenicity"}
  - {type: finding_attribute, answer_field: "Taller-than-wide"}
  - {type: finding_attribute, answer_field: "Margins"}
  - {type: finding_attribute, answer_field: "Echogenic foci"}
  - {type: assessment_category, answer_field: "ACR TI-RADS"}
  - {type: pathology_status, answer_field: "Final path"}
  - {type: detection, answer_field: "ROI (x,y,w,h)"}
