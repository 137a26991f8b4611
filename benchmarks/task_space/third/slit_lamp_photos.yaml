# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: How well do multimodal LLMs understand slit-lamp photographs of the anterior segment in patients with keratitis?
file: xlsx
columns:
  "S.No": "{n}"
  MRN (masked): "XX{p:05}"
  Photo: "IMG_{n:04}.JPG"
  Occupation: [farmer, labourer, student, office worker, retired]
  CL wear: ["Yes", "No", "No"]
  H/o trauma: ["Yes", "No"]
  Duration of symptoms (d): {range: [1, 45]}
  BCVA logMAR: {range: [0.10, 2.3]}
  Illumination technique: [diffuse, slit beam, cobalt blue with fluorescein]
  Hypopyon: ["Y", "N", "N"]
  Infiltrate edge: [feathery, well-defined, ill-defined]
  Satellite lesions: ["+", "", "", ""]
  Ulcer severity: [mild, moderate, severe]
  Final Dx (culture/PCR proven): [bacterial keratitis, fungal keratitis, Acanthamoeba keratitis, HSV keratitis, pending]
  Clinician's description of photo: {prose: [[A central, A paracentral, An inferior peripheral], [grey-white, yellowish, dry raised], stromal infiltrate with, {by: Infiltrate edge, map: {feathery: feathery edges, well-defined: sharp borders}, else: hazy borders}, [and an overlying epithelial defect., and surrounding stromal oedema., and mild thinning.], {by: Hypopyon, map: {Y: A layered hypopyon is seen.}, else: There is no hypopyon.}, [Marked ciliary congestion., The conjunctiva is mildly injected., Descemet folds radiate from the lesion.]]}
  TPK done: ["No", "No", "Yes"]
reference:
  - {type: modality_identification, answer_field: "Illumination technique"}
  - {type: finding_presence, answer_field: "Hypopyon"}
  - {type: finding_attribute, answer_field: "Infiltrate edge"}
  - {type: severity_grading, answer_field: "Ulcer severity"}
  - {type: diagnosis, answer_field: "Final Dx (culture/PCR proven)"}
  - {type: finding_description, answer_field: "Clinician's description of photo"}
