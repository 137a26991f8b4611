# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Focus on plaque morphology. Can models characterise how a carotid plaque looks on B-mode ultrasound? Leave out stenosis grading and view recognition.
rows_per_patient: 2
columns:
  Participant ID: "CAR-{p:04}"
  Still_name: "c{n:05}.bmp"
  Age_yrs: {patient: {range: [50, 88]}}
  Smoker: {patient: [never, ex, current]}
  LDL-C (mmol/L): {patient: {range: [1.2, 5.8]}}
  Statin: {patient: [Y, N]}
  Prior TIA/stroke: {patient: [Y, N, N]}
  Transducer: L12-3
  View: [long, trans]
  Segment: [CCA, bulb, ICA]
  Plaque echogenicity: [hypoechoic, isoechoic, hyperechoic]
  Plaque surface: [smooth, irregular, ulcerated, cannot assess]
  Plq_texture: [homogeneous, heterogeneous]
  IMT (mm): {range: [0.55, 1.5]}
  PSV cm/s: {range: [50, 380]}
  Stenosis (NASCET): ["<50%", "50-69%", "70-99%"]
  T2: [a, b, c]
reference:
  - {type: finding_attribute, answer_field: "Plaque echogenicity"}
  - {type: finding_attribute, answer_field: "Plaque surface"}
  - {type: finding_attribute, answer_field: "Plq_texture"}
