# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Evaluate AI assistants on routine upper abdominal ultrasound images, from recognising what is shown to reporting it.
columns:
  "Accession #": "US{n:07}"
  Img: "abd-{n:04}.png"
  Exam date: {date: "%m/%d/%Y"}
  Pt class: [ED, inpatient, outpatient]
  Reason for exam: {some: [RUQ pain, abnormal LFTs, flank pain, nausea, jaundice], join: ", "}
  ALT: {range: [8, 320]}
  Fasting: [Y, Y, N, unk]
  Probe: [C5-1, C1-6, 6C1]
  Organ: [liver, gallbladder, kidney]
  Scan plane: [longitudinal, transverse]
  Liver echotexture: {by: Organ, map: {liver: [homogeneous, coarse, heterogeneous]}, else: "--"}
  Gallstones: {by: Organ, map: {gallbladder: [Present, Absent]}, else: "--"}
  Hydronephrosis grade: {by: Organ, map: {kidney: [none, mild, moderate, severe]}, else: "--"}
  Cat: [A, B, C, F]
  Final report: {prose: ["TECHNIQUE: Focused greyscale ultrasound. FINDINGS:", {by: Organ, map: {liver: {by: Liver echotexture, map: {homogeneous: The liver parenchyma is uniform with a smooth contour.}, else: [The liver parenchyma is coarse and uneven., The hepatic echotexture is diffusely abnormal.]}, gallbladder: {by: Gallstones, map: {Present: [Several shadowing calculi lie in the gallbladder., A single calculus lies at the gallbladder neck.]}, else: The gallbladder is thin-walled and free of calculi.}, kidney: {by: Hydronephrosis grade, map: {none: The collecting system is not dilated.}, else: The renal pelvis and calyces are dilated.}}}, [No focal mass is seen., No cystic or solid lesion is identified., Bowel gas obscures part of the organ.], [No free fluid., There is trace adjacent fluid., The adjacent soft tissues are unremarkable.], "IMPRESSION:", [Findings as described., As above; correlate clinically., No additional abnormality.]]}
  Comments: ["", "", "", "", re-exported, "duplicate? check with PACS"]
reference:
  - {type: anatomy_identification, answer_field: "Organ"}
  - {type: view_identification, answer_field: "Scan plane"}
  - {type: anatomy_attribute, answer_field: "Liver echotexture"}
  - {type: finding_presence, answer_field: "Gallstones"}
  - {type: severity_grading, answer_field: "Hydronephrosis grade"}
  - {type: report_generation, answer_field: "Final report"}
