# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: A broad test of reading emergency radiographs of the limbs.
columns:
  filestem: "msk_{n:04}"
  mrn_hash: "h{n:03}f{x}"
  age_yrs: {range: [6, 90]}
  injury_mech: [FOOSH, sports, road traffic, crush]
  kVp: {range: [48, 70]}
  body_part: [wrist, elbow, shoulder, ankle, hand]
  proj: [AP, lateral, oblique]
  bone_density: [normal, normal, osteopenic]
  physes: [open, closed, closed]
  fx_pattern: [transverse, oblique, spiral, comminuted, buckle]
  displacement: [undisplaced, displaced]
  metal: [1, "", "", ""]
  rad_report: {prose: ["Technique: radiograph of the injured limb. Findings:", {by: displacement, map: {displaced: There is a displaced fracture.}, else: There is a fracture in anatomical alignment.}, [The joint spaces are preserved., There is a small joint effusion., There is mild degenerative change.], [Soft tissues are swollen., Soft tissues are unremarkable.], [No dislocation., No foreign body., No other bone injury.], "Conclusion:", [Acute fracture., Acute fracture as described.]]}
  disposition: [discharged, fracture clinic, admitted]
  set: [dev, dev, holdout]
reference:
  - {type: anatomy_identification, answer_field: "body_part"}
  - {type: view_identification, answer_field: "proj"}
  - {type: anatomy_attribute, answer_field: "bone_density"}
  - {type: anatomy_attribute, answer_field: "physes"}
  - {type: finding_type, answer_field: "fx_pattern"}
  - {type: finding_attribute, answer_field: "displacement"}
  - {type: report_generation, answer_field: "rad_report"}
