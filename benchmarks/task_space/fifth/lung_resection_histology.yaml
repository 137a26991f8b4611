# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Evaluate pathology VLMs on regions of interest from lung cancer resections, covering whatever the annotations support.
rows_per_patient: 3
columns:
  ROI: "roi_{n:05}.tiff"
  Block: "S21-{p:04}-B2"
  AgeAtSurgery: {patient: {range: [44, 84]}}
  PackYears: {patient: {range: [0, 70]}}
  Procedure: {patient: [lobectomy, segmentectomy, wedge]}
  Stain: HE
  MPP: [0.25, 0.50]
  Focus: [sharp, sharp, sharp, slightly blurred, out of focus]
  TumourType: {patient: [adenocarcinoma, adenocarcinoma, squamous cell carcinoma, small cell carcinoma, typical carcinoid]}
  ICD-O: {by: TumourType, map: {adenocarcinoma: 8140/3, squamous cell carcinoma: 8070/3, small cell carcinoma: 8041/3, typical carcinoid: 8240/3}}
  GrowthPattern: {by: TumourType, map: {adenocarcinoma: [lepidic, acinar, papillary, micropapillary, solid]}, else: not applicable}
  Differentiation: {by: TumourType, map: {adenocarcinoma: [well, moderate, poor], squamous cell carcinoma: [well, moderate, poor]}, else: not applicable}
  TumourNecrosis: [absent, absent, present]
  PenMark: ["", "", "", "", y]
  EGFR: {patient: [wild type, wild type, L858R, exon 19 del, not tested]}
  OS_months: {patient: {range: [3, 96]}}
  Batch: [b07, b08, b11]
reference:
  - {type: image_quality_assessment, answer_field: "Focus"}
  - {type: diagnosis, answer_field: "TumourType"}
  - {type: finding_attribute, answer_field: "GrowthPattern"}
  - {type: severity_grading, answer_field: "Differentiation"}
  - {type: finding_attribute, answer_field: "TumourNecrosis"}
