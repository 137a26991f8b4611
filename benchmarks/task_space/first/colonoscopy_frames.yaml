# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Assess multimodal models on still frames from colonoscopy.
rows_per_patient: 3
columns:
  frame_file: "frames/f{n:05}.jpg"
  procedureId: "PR-{p:03}"
  endoscopist: {patient: [AK, MB, RS, TT]}
  scopeModel: {patient: [CF-HQ190L, EC-760R]}
  fitResult: {patient: [positive, negative, not done]}
  withdrawalTimeMin: {patient: {range: [5, 22]}}
  lightMode: [WLI, WLI, NBI]
  colonSegment: [cecum, ascending colon, transverse colon, sigmoid colon, rectum]
  lesionType: [polyp, polyp, ulcer, angiodysplasia, diverticulum]
  parisClass: {by: lesionType, map: {polyp: [0-Ip, 0-Is, 0-IIa, 0-IIb]}, else: "-"}
  histology: {by: lesionType, map: {polyp: [tubular adenoma, hyperplastic polyp, sessile serrated lesion, adenocarcinoma]}, else: not sampled}
  xmin: "{x}"
  ymin: "{y}"
  xmax: "{x2}"
  ymax: "{y2}"
  grp: [1, 2, 3]
reference:
  - {type: modality_identification, answer_field: "lightMode"}
  - {type: anatomy_identification, answer_field: "colonSegment"}
  - {type: finding_type, answer_field: "lesionType"}
  - {type: assessment_category, answer_field: "parisClass"}
  - {type: diagnosis, answer_field: "histology"}
  - {type: detection, answer_field: "xmin"}
  - {type: visual_grounding, answer_field: "xmin"}
