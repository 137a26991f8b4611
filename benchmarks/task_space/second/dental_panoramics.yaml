# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Measure how well models localize findings on panoramic dental radiographs, with and without being told what to find.
columns:
  filename: "opg_{n:04}.jpg"
  width: 2880
  height: 1504
  patient-age: {range: [16, 78]}
  smoker: [Y, N, N, "?"]
  chief-complaint: {some: [pain, swelling, check-up, sensitivity], join: ", "}
  dentition: [permanent, permanent, mixed]
  finding: [caries, periapical lesion, impacted tooth, root remnant]
  category_id: {by: finding, map: {caries: 1, periapical lesion: 2, impacted tooth: 3, root remnant: 4}}
  bbox_x: "{x}"
  bbox_y: "{y}"
  bbox_w: "{w}"
  bbox_h: "{h}"
  treatment: [filling, extraction, root canal, observe]
  annotator: [d1, d2, d3]
reference:
  - {type: detection, answer_field: "bbox_x"}
  - {type: visual_grounding, answer_field: "bbox_x"}
