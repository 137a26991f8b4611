# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Measure what multimodal models can recognise on cardiac MR images of patients with suspected cardiomyopathy.
columns:
  img: "cmr_{n:04}.png"
  record_id: "{p}"
  sex: [1, 2]
  bsa: {range: [1.45, 2.35]}
  nyha: [I, II, II, III]
  ntprobnp: {range: [40, 5200]}
  field_t: [1.5, 3.0]
  seq: [cine bSSFP, LGE PSIR, LGE PSIR, LGE PSIR, T2 STIR]
  cardiac_view: [SAX, SAX, 2CH, 3CH, 4CH]
  final_dx: [HCM, DCM, cardiac amyloidosis, myocarditis, ischaemic cardiomyopathy]
  lge_yn: {by: seq, map: {LGE PSIR: [1, 1, 1, 0]}, else: 999}
  lge_pattern: {by: lge_yn, map: {1: {by: final_dx, map: {ischaemic cardiomyopathy: [subendocardial, transmural], cardiac amyloidosis: [subendocardial, diffuse], myocarditis: [subepicardial, mid-wall]}, else: mid-wall}}}
  peri_eff: [0, 0, 0, 1]
  lvef: {range: [18, 72]}
  icd_implanted_fu: [0, 0, 1]
  cmr_form_complete: 2
dictionary:
  sex: 1, Male | 2, Female
  nyha: NYHA functional class at referral
  field_t: Scanner field strength (tesla)
  seq: Pulse sequence of the exported image
  cardiac_view: Imaging plane
  final_dx: Final diagnosis, confirmed by the cardiomyopathy board
  lge_yn: Late gadolinium enhancement on this image. 0, No | 1, Yes | 999, Not applicable
  lge_pattern: Pattern of the enhancement
  peri_eff: Pericardial effusion on this image. 0, No | 1, Yes
  lvef: Ejection fraction (%) from the whole cine stack
  icd_implanted_fu: Defibrillator implanted during follow-up. 0, No | 1, Yes
  cmr_form_complete: REDCap form status
reference:
  - {type: modality_identification, answer_field: "seq"}
  - {type: view_identification, answer_field: "cardiac_view"}
  - {type: diagnosis, answer_field: "final_dx"}
  - {type: finding_presence, answer_field: "lge_yn"}
  - {type: finding_attribute, answer_field: "lge_pattern"}
  - {type: finding_presence, answer_field: "peri_eff"}
