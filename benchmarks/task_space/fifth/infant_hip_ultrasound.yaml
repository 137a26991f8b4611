# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: We want a benchmark of how well multimodal models interpret infant hip sonograms from our dysplasia clinic.
rows_per_patient: 2
columns:
  Bild_ID: "hip{n:04}.bmp"
  Infant no.: "{p}"
  Age (wks): {patient: {range: [2, 22]}}
  Sex: {patient: [f, f, m]}
  Breech: {patient: ["no", "no", "yes"]}
  FHx DDH: {patient: ["no", "no", "no", "yes", unknown]}
  Probe: {patient: [L12-5, 9L-D]}
  Plane: [coronal, coronal, coronal, transverse flexion]
  Scan adequacy: [adequate, adequate, adequate, adequate, tilted, landmarks missing]
  Graf: {by: Plane, map: {coronal: [I, I, I, IIa, IIb, IIc, D, III]}, else: n/a}
  alpha: {by: Graf, map: {I: {range: [60, 72]}, IIa: {range: [50, 59]}, IIb: {range: [50, 59]}, IIc: {range: [43, 49]}, D: {range: [43, 49]}, III: {range: [34, 42]}}}
  beta: {by: Graf, map: {n/a: "", D: {range: [78, 92]}, III: {range: [78, 98]}}, else: {range: [44, 76]}}
  Bony rim: {by: Graf, map: {I: [angular, blunt], IIa: rounded, IIb: rounded, n/a: n/a}, else: [rounded, flat]}
  Ossific nucleus seen: [N, N, Y]
  Rx: {by: Graf, map: {I: discharge, IIa: rescan 6 wks, n/a: ""}, else: [Pavlik harness, Tuebingen splint]}
  Examiner: [U1, U2, U3]
reference:
  - {type: view_identification, answer_field: "Plane"}
  - {type: image_quality_assessment, answer_field: "Scan adequacy"}
  - {type: assessment_category, answer_field: "Graf"}
  - {type: anatomy_attribute, answer_field: "Bony rim"}
  - {type: finding_presence, answer_field: "Ossific nucleus seen"}
