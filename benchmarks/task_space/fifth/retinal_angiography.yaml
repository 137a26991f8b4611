# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: How well do vision-language models understand dye angiography of the retina and choroid?
rows_per_patient: 2
columns:
  IMG_PATH: "angio/{p:04}_{n}.png"
  PT_ID: "{p:06}"
  AGE: {patient: {range: [28, 88]}}
  BCVA_LOGMAR: {range: [0.00, 1.30]}
  IOP: {range: [10, 23]}
  HTN: {patient: [Y, N]}
  N_PRIOR_INJ: {patient: [0, 0, 3, 6]}
  DEVICE: Spectralis HRA
  EXAM: [FFA, FFA, ICGA]
  DIAG: {patient: [central serous chorioretinopathy, polypoidal choroidal vasculopathy, neovascular AMD, branch retinal vein occlusion]}
  DIAG_CD: {by: DIAG, map: {central serous chorioretinopathy: 1, polypoidal choroidal vasculopathy: 2, neovascular AMD: 3}, else: 4}
  LESION_TYPE: [leakage, leakage, pooling, staining, blocked fluorescence, non-perfusion]
  LESION_BOX: "{x},{y},{x2},{y2}"
  FOVEA_INVOLVED: [Y, N]
  RC: [a, b, c]
  REPORT_EN: {prose: ["Findings:", [The optic disc is unremarkable., The disc margin is sharp with a normal rim.], "There is an area of", {by: LESION_TYPE, map: {leakage: dye leakage with blurred borders, pooling: well-demarcated dye pooling, staining: staining, blocked fluorescence: blocked fluorescence}, else: non-perfusion}, {by: FOVEA_INVOLVED, map: {Y: involving the fovea.}, else: [along the superior arcade., temporal to the macula.]}, [The remaining vessels fill normally., No other abnormal fluorescence is seen.], "Impression:", {by: DIAG_CD, map: {1: Central serous chorioretinopathy., 2: Polypoidal choroidal vasculopathy., 3: Neovascular age-related macular degeneration.}, else: Branch retinal vein occlusion.}]}
reference:
  - {type: modality_identification, answer_field: "EXAM"}
  - {type: diagnosis, answer_field: "DIAG"}
  - {type: finding_type, answer_field: "LESION_TYPE"}
  - {type: finding_attribute, answer_field: "FOVEA_INVOLVED"}
  - {type: detection, answer_field: "LESION_BOX"}
  - {type: visual_grounding, answer_field: "LESION_BOX"}
  - {type: report_generation, answer_field: "REPORT_EN"}
