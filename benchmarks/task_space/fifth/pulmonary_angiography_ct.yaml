# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: We only care about whether a model can tell if an embolus is present on a CTPA slice and draw a box around it.
rows_per_patient: 4
columns:
  SOPInstanceUID: "1.2.826.0.1.368.{p}.{n}"
  AccessionNo: "A77{p:04}"
  Pt Age: {patient: {range: [24, 90]}}
  Wells: {patient: [0, 1.5, 3, 4.5, 6, 7.5]}
  D-dimer (ng/mL): {patient: {range: [480, 9200]}}
  Active cancer: {patient: [N, N, N, Y]}
  Scanner: {patient: [SOMATOM Force, Aquilion ONE, Revolution CT]}
  Bolus quality: {patient: [good, good, suboptimal, poor]}
  PE on slice: [Y, N]
  Clot level: {by: PE on slice, map: {Y: [main, lobar, segmental, subsegmental]}}
  Occlusive: {by: PE on slice, map: {Y: [Y, N]}}
  bb_left: {by: PE on slice, map: {Y: "{x}"}}
  bb_top: {by: PE on slice, map: {Y: "{y}"}}
  bb_width: {by: PE on slice, map: {Y: "{w}"}}
  bb_height: {by: PE on slice, map: {Y: "{h}"}}
  Effusion: [N, N, Y]
  RV/LV: {patient: {range: [0.60, 1.70]}}
  30d mortality: {patient: [0, 0, 0, 0, 1]}
reference:
  - {type: finding_presence, answer_field: "PE on slice"}
  - {type: detection, answer_field: "bb_left"}
