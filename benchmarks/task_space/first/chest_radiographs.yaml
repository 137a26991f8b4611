# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Evaluate how well vision-language models read adult chest radiographs.
rows_per_patient: 2
columns:
  dicom_id: "cxr_{n:05}.png"
  subject_id: "10{p:04}"
  StudyDate: {date: "%Y%m%d"}
  PatientAge: {patient: {range: [19, 92]}}
  PatientSex: {patient: [M, F]}
  Modality: DX
  ViewPosition: [PA, PA, AP, LATERAL]
  Manufacturer: [GE, Siemens, Carestream]
  indication: {some: [cough, fever, dyspnea, chest pain, pre-op], join: "; "}
  Cardiomegaly: [0, 0, 1]
  Pleural Effusion: [0, 0, 1]
  PTX: [0, 0, 0, 1]
  Rib fracture: [1, "", "", "", ""]
  report: {prose: ["FINDINGS:", {by: Cardiomegaly, map: {1: The cardiac silhouette is enlarged.}, else: Heart size is normal.}, {by: Pleural Effusion, map: {1: [There is a small left pleural effusion., A moderate right effusion blunts the costophrenic angle.]}, else: The costophrenic angles are sharp.}, {by: PTX, map: {1: A thin apical pleural line is seen.}, else: No pneumothorax.}, [The lungs are otherwise clear., There is mild bibasilar atelectasis., The lungs are hyperinflated.], [Mediastinal contours are normal., The aorta is tortuous.], "IMPRESSION:", [Findings as above., No focal consolidation., No evidence of pneumonia.]]}
  fold: [train, train, val, test]
reference:
  - {type: view_identification, answer_field: "ViewPosition"}
  - {type: finding_presence, answer_field: "Cardiomegaly"}
  - {type: finding_presence, answer_field: "Pleural Effusion"}
  - {type: finding_presence, answer_field: "PTX"}
  - {type: report_generation, answer_field: "report"}
