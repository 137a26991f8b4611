# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: An all-round test of coronary CT angiography interpretation, with one reformatted vessel image per question.
columns:
  sid: "CCTA{n:04}"
  img: "CCTA{n:04}.png"
  dm: [0, 0, 1]
  smk: [0, 1, 2]
  ldl: {range: [1.4, 5.6]}
  hr: {range: [48, 84]}
  dlp: {range: [90, 640]}
  vsl: [LAD, LAD, LCx, RCA]
  iq: [1, 2, 3, 3, 4, 4]
  sten: [0, 1, 2, 3, 4, 5]
  plq: {by: sten, map: {0: 9}, else: [1, 2, 3]}
  pr: {by: sten, map: {0: 9}, else: [0, 0, 1]}
  nrs: {by: sten, map: {0: 9}, else: [0, 0, 0, 1]}
  stent: 0
  mace3y: [0, 0, 0, 1]
  v17: [1, 2, 3]
dictionary:
  sid: Study number
  img: Curved reformat of one vessel
  dm: Diabetes (0 no, 1 yes)
  smk: Smoking (0 never, 1 former, 2 current)
  ldl: LDL cholesterol, mmol/L
  hr: Heart rate during the scan
  dlp: Dose-length product
  vsl: Coronary artery shown
  iq: "Likert image quality: 1 = non-diagnostic; 2 = fair; 3 = good; 4 = excellent"
  sten: "Stenosis severity in the vessel shown: 0 = none; 1 = minimal; 2 = mild; 3 = moderate; 4 = severe; 5 = occluded"
  plq: "Plaque composition: 1 = calcified; 2 = non-calcified; 3 = mixed; 9 = not applicable"
  pr: "Plaque shows positive remodelling: 0 = no; 1 = yes; 9 = not applicable"
  nrs: "Plaque shows the napkin-ring sign: 0 = no; 1 = yes; 9 = not applicable"
  stent: Stent in the vessel (an exclusion criterion)
  mace3y: Major adverse cardiac event within three years
reference:
  - {type: anatomy_identification, answer_field: "vsl"}
  - {type: image_quality_assessment, answer_field: "iq"}
  - {type: severity_grading, answer_field: "sten"}
  - {type: finding_attribute, answer_field: "plq"}
  - {type: finding_attribute, answer_field: "pr"}
  - {type: finding_attribute, answer_field: "nrs"}
