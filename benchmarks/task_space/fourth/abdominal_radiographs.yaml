# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: General benchmark on plain abdominal films taken for acute abdominal pain.
columns:
  ACC_NUM: "A77{n:05}"
  PNG: "axr/{n:05}.png"
  PT_AGE: {range: [18, 94]}
  PT_CLASS: [ED, ED, IP]
  PRIOR_LAPAROTOMY: [Y, N, N, U]
  LACTATE: [{range: [0.6, 6.5]}, {range: [0.6, 2.5]}, ""]
  MODALITY: DX
  KVP: [70, 75, 80, 85]
  PROJ: [AP SUPINE, AP SUPINE, AP ERECT, LT LAT DECUB]
  INDICATION: {some: [pain, vomiting, distension, constipation, fever], join: ", "}
  GAS_PATTERN: [normal, small bowel dilatation, large bowel dilatation, gasless abdomen]
  FREE_AIR: [NEG, NEG, NEG, POS]
  RENAL_CALC: ["", "", "", "", 1]
  RPT_TEXT: {prose: ["EXAM: Abdominal radiograph.", ["COMPARISON: None.", "COMPARISON: None available."], "FINDINGS:", {by: GAS_PATTERN, map: {normal: Bowel gas is normally distributed., small bowel dilatation: Several dilated central small bowel loops are seen., large bowel dilatation: The colon is distended with gas.}, else: There is a paucity of bowel gas.}, {by: FREE_AIR, map: {POS: Both sides of the bowel wall are outlined by gas.}, else: No free gas is seen.}, {by: RENAL_CALC, map: {1: A calculus projects over the kidney.}, else: Soft tissue outlines are preserved.}, [Mild lumbar spondylosis., The bones are unremarkable., The lung bases are clear.], "IMPRESSION:", {by: FREE_AIR, map: {POS: Pneumoperitoneum.}, else: {by: GAS_PATTERN, map: {normal: No acute abnormality., gasless abdomen: Nonspecific gas pattern.}, else: Findings concerning for obstruction.}}]}
  SIGNED_BY: [RAD03, RAD11, RAD14]
  TAT_MIN: {range: [8, 400]}
reference:
  - {type: view_identification, answer_field: "PROJ"}
  - {type: finding_type, answer_field: "GAS_PATTERN"}
  - {type: finding_presence, answer_field: "FREE_AIR"}
  - {type: report_generation, answer_field: "RPT_TEXT"}
