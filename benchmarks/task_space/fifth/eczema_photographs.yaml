# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: For a teledermatology study, test only whether models can rate overall eczema severity and say which part of the body is shown.
rows_per_patient: 3
columns:
  Upload ID: "u{n:06}"
  Participant: "AD-{p:03}"
  Visit: [Baseline, Week 4, Week 12]
  Date taken: {date: "%d/%m/%Y"}
  Age (years): {patient: {range: [2, 54]}}
  Hay fever?: {patient: ["Yes", "No"]}
  Total IgE: {patient: {range: [20, 5000]}}
  Current therapy: {patient: [emollient only, TCS, dupilumab, methotrexate]}
  Itch NRS: {range: [0, 10]}
  DLQI band: [no effect, small, moderate, very large]
  Body area: [face, neck, hand, antecubital fossa, trunk, popliteal fossa]
  IGA (photo): [0 - clear, 1 - almost clear, 2 - mild, 3 - moderate, 4 - severe]
  Excoriation: {by: IGA (photo), map: {0 - clear: "No"}, else: ["Yes", "No"]}
  Lichenification: {by: IGA (photo), map: {0 - clear: "No"}, else: ["Yes", "No"]}
  Photo quality: [Good, Good, Acceptable, Poor]
  Comments: ["", "", "", "", parent took the photo, uploaded late, second attempt]
reference:
  - {type: anatomy_identification, answer_field: "Body area"}
  - {type: severity_grading, answer_field: "IGA (photo)"}
