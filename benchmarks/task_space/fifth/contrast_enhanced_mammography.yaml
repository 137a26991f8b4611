# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Build a broad evaluation of vision-language models on contrast-enhanced mammography, one lesion per image.
rows_per_patient: 2
columns:
  Image_name: "P{p}_{n:03}.jpg"
  Patient_ID: "{p}"
  Age: {patient: {range: [31, 79]}}
  Menopause: {patient: [pre, post, post]}
  eGFR: {patient: {range: [58, 118]}}
  Contrast agent: iohexol 350
  Img type: [low-energy, recombined, recombined]
  View: [CC, MLO]
  ACR density: {patient: [A, B, B, C, C, D]}
  BPE: {by: Img type, map: {recombined: [minimal, mild, moderate, marked]}, else: "_"}
  Finding: {by: Img type, map: {recombined: [mass, mass, non-mass enhancement]}, else: [mass, mass, calcifications, architectural distortion]}
  Mass margin: {by: Finding, map: {mass: [circumscribed, indistinct, spiculated]}, else: "_"}
  IEP: {by: Img type, map: {recombined: [homogeneous, heterogeneous, rim]}, else: "_"}
  BIRADS: [2, 3, 4, 4, 5]
  Path result: {by: BIRADS, map: {2: Benign, 3: Benign, 4: [Benign, Malignant], 5: Malignant}}
  y: {by: Path result, map: {Benign: 0, Malignant: 1}}
  ROI_xywh: "[{x}, {y}, {w}, {h}]"
  Machine: {patient: [1, 2]}
dictionary:
  Img type: Low-energy image or recombined (subtracted) image
  ACR density: Breast composition, ACR a to d
  BPE: Background parenchymal enhancement
  IEP: Internal enhancement pattern of the lesion
  Path result: Core biopsy or two years of stable follow-up
  y: 0 = benign, 1 = malignant
  ROI_xywh: Box around the finding, in pixels
  Machine: 1 = Senographe Pristina, 2 = Selenia Dimensions
reference:
  - {type: modality_identification, answer_field: "Img type"}
  - {type: view_identification, answer_field: "View"}
  - {type: anatomy_attribute, answer_field: "ACR density"}
  - {type: anatomy_attribute, answer_field: "BPE"}
  - {type: finding_type, answer_field: "Finding"}
  - {type: finding_attribute, answer_field: "Mass margin"}
  - {type: finding_attribute, answer_field: "IEP"}
  - {type: assessment_category, answer_field: "BIRADS"}
  - {type: pathology_status, answer_field: "Path result"}
  - {type: detection, answer_field: "ROI_xywh"}
  - {type: visual_grounding, answer_field: "ROI_xywh"}
