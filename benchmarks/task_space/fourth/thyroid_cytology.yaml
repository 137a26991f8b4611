# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: I need two things from these thyroid FNA micrographs, the Bethesda category and whether the nodule proved benign or malignant.
columns:
  cyto_no: "C22-{n:04}"
  micrograph: "C22-{n:04}_40x.jpg"
  yob: {range: [1940, 2002]}
  neck_irradiation: [n, n, n, y]
  tsh_miu_l: {range: [0.20, 6.80]}
  needle_g: [23, 25, 27]
  stain: [Papanicolaou, Diff-Quik]
  cellularity: [scant, moderate, high]
  colloid: [absent, scant, abundant]
  nuclear_features: {some: [grooves, pseudoinclusions, overlapping, powdery chromatin], join: "; "}
  tbsrtc: [I, II, II, III, IV, V, VI]
  surg_histology: {by: tbsrtc, map: {II: [nodular goitre, no surgery], V: [papillary carcinoma, papillary carcinoma, follicular adenoma], VI: [papillary carcinoma, medullary carcinoma]}, else: [nodular goitre, follicular adenoma, follicular carcinoma, no surgery]}
  final_outcome: {by: surg_histology, map: {nodular goitre: benign, follicular adenoma: benign, no surgery: unknown}, else: malignant}
  braf_v600e: [not done, not done, wt, mut]
  date_signed: {date: "%Y-%m-%d"}
reference:
  - {type: assessment_category, answer_field: "tbsrtc"}
  - {type: pathology_status, answer_field: "final_outcome"}
