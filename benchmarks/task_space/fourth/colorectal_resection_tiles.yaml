# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Evaluate general-purpose and pathology VLMs on regions of interest from colorectal resection slides, covering whatever the annotations support.
rows_per_patient: 3
columns:
  roi_path: "rois/{p:03}/{n:04}.tif"
  block.id: "S21-{p:04}-A3"
  pt.sex: {patient: [female, male]}
  cea.preop: {patient: {range: [0.5, 88.0]}}
  neoadj.tx: {patient: ["FALSE", "FALSE", "TRUE"]}
  scanner: {patient: [Aperio GT450, NanoZoomer S360]}
  mpp: "0.50"
  stain: H&E
  histo.dx: {patient: [conventional adenocarcinoma, conventional adenocarcinoma, mucinous adenocarcinoma, signet-ring cell carcinoma, medullary carcinoma]}
  icdo.morph: {by: histo.dx, map: {conventional adenocarcinoma: 8140/3, mucinous adenocarcinoma: 8480/3, signet-ring cell carcinoma: 8490/3, medullary carcinoma: 8510/3}}
  differentiation: {by: histo.dx, map: {conventional adenocarcinoma: [well, moderate, moderate, poor]}, else: not applicable}
  tumour.border: [pushing, infiltrative]
  tumour.necrosis: ["TRUE", "FALSE"]
  lvi.in.roi: [present, absent, absent, indeterminate]
  stroma.pct: {range: [5, 85]}
  micro.description: {prose: [[Sections show, The field contains], {by: histo.dx, map: {conventional adenocarcinoma: atypical glands lined by stratified columnar cells, mucinous adenocarcinoma: strips of atypical epithelium floating in mucin pools, signet-ring cell carcinoma: discohesive vacuolated cells with eccentric nuclei}, else: solid sheets of cells with vesicular nuclei}, [set in desmoplastic stroma., extending between smooth muscle bundles., reaching pericolic fat.], [Mitoses are frequent., There is a brisk lymphocytic infiltrate., Scattered neutrophils are seen at the edge.]]}
  dfs.event: {patient: [0, 0, 1]}
  clust: [k1, k2, k3, k4]
reference:
  - {type: diagnosis, answer_field: "histo.dx"}
  - {type: severity_grading, answer_field: "differentiation"}
  - {type: finding_attribute, answer_field: "tumour.border"}
  - {type: finding_attribute, answer_field: "tumour.necrosis"}
  - {type: finding_presence, answer_field: "lvi.in.roi"}
  - {type: finding_description, answer_field: "micro.description"}
