# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Measure how well vision-language models read glomerular crops from native kidney biopsies.
rows_per_patient: 5
columns:
  BX_ID: "K21-{p:04}"
  CROP: "glom{n:05}.tif"
  AGE: {patient: {range: [18, 80]}}
  SCR: {patient: {range: [0.6, 5.5]}}
  UPCR: {patient: {range: [0.2, 11]}}
  ANCA: {patient: [neg, neg, pos, ND]}
  STN: [H&E, PAS, Jones silver, Masson trichrome]
  MAG: 40x
  GLOM_PAT: [normal, global sclerosis, segmental sclerosis, crescent, endocapillary hypercellularity]
  MES_HC: [0, 0, 1]
  FOCUS: [1, 1, 1, 2, 3]
  GLOM_DIAM: {range: [110, 260]}
  RX: {patient: [ACEi, steroids, rituximab, none]}
  ESKD_5Y: {patient: [0, 0, 1]}
  BATCH: [B1, B2, B3]
dictionary:
  BX_ID: Biopsy accession number
  CROP: Image file, one glomerulus per crop
  AGE: Age at biopsy in years
  SCR: Serum creatinine, mg/dL
  UPCR: Urine protein to creatinine ratio, g/g
  ANCA: ANCA serology (ND = not done)
  STN: Histochemical stain of the section
  MAG: Scanning objective
  GLOM_PAT: Predominant morphological lesion type in this glomerulus
  MES_HC: Mesangial hypercellularity seen in this glomerulus (0 = absent, 1 = present)
  FOCUS: Image quality (1 = sharp, 2 = slightly blurred, 3 = out of focus)
  GLOM_DIAM: Tuft diameter in micrometres
  RX: Treatment started after the biopsy
  ESKD_5Y: Kidney failure within five years (0 = no, 1 = yes)
  BATCH: Scanning batch
reference:
  - {type: modality_identification, answer_field: "STN"}
  - {type: finding_type, answer_field: "GLOM_PAT"}
  - {type: finding_presence, answer_field: "MES_HC"}
  - {type: image_quality_assessment, answer_field: "FOCUS"}
