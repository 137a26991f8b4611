# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Localisation only. Measure how accurately models can box FDG-avid lesions on fused PET/CT slices, with and without being told what to look for.
rows_per_patient: 2
columns:
  subjectId: "PETCT_{p:04}"
  sliceUri: "fused/{p:04}/z{n:03}.png"
  weightKg: {patient: {range: [48, 118]}}
  glucoseMmol: {patient: {range: [4.1, 9.8]}}
  injectedMBq: {patient: {range: [180, 390]}}
  tracer: 18F-FDG
  recon: {patient: [OSEM, OSEM+PSF, Q.Clear]}
  lesionLabel: [enlarged lymph node, lung mass, bone lesion, liver lesion, adrenal nodule]
  classId: {by: lesionLabel, map: {enlarged lymph node: 0, lung mass: 1, bone lesion: 2, liver lesion: 3, adrenal nodule: 4}}
  bodyRegion: {by: lesionLabel, map: {lung mass: thorax, liver lesion: abdomen, adrenal nodule: abdomen}, else: [neck, thorax, abdomen, pelvis]}
  uptakePattern: [homogeneous, heterogeneous, rim]
  suvMax: {range: [2.6, 28.0]}
  bbox_xyxy: "[{x}, {y}, {x2}, {y2}]"
  annotatorId: [nm1, nm2]
  cvFold: {patient: [1, 2, 3, 4, 5]}
reference:
  - {type: detection, answer_field: "bbox_xyxy"}
  - {type: visual_grounding, answer_field: "bbox_xyxy"}
