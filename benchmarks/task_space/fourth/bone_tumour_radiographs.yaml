# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Benchmark medical VLMs on radiographs of primary bone tumours, from basic recognition through to diagnosis.
columns:
  image-id: "IMG{n:06}.jpeg"
  center: [1, 2, 3]
  age: {range: [6, 71]}
  night-pain: [0, 1]
  ALP: [{range: [45, 820]}, {range: [45, 160]}, N/A]
  bone: [femur, femur, tibia, humerus, radius, pelvis]
  proj: {one_hot: [frontal, lateral, oblique]}
  lesion-density: [lytic, sclerotic, mixed]
  zone-of-transition: [narrow, wide]
  periosteal-rxn: [none, solid, lamellated, sunburst]
  path-fx: [0, 0, 0, 1]
  tumor-dx: [osteosarcoma, giant cell tumor, enchondroma, chondrosarcoma, osteochondroma, Ewing sarcoma]
  label: {by: tumor-dx, map: {osteosarcoma: 0, giant cell tumor: 1, enchondroma: 2, chondrosarcoma: 3, osteochondroma: 4, Ewing sarcoma: 5}}
  box-left: "{x}"
  box-top: "{y}"
  box-width: "{w}"
  box-height: "{h}"
  tier: [T1, T2, TX]
reference:
  - {type: anatomy_identification, answer_field: "bone"}
  - {type: view_identification, answer_field: "frontal"}
  - {type: finding_attribute, answer_field: "lesion-density"}
  - {type: finding_attribute, answer_field: "zone-of-transition"}
  - {type: finding_attribute, answer_field: "periosteal-rxn"}
  - {type: finding_presence, answer_field: "path-fx"}
  - {type: diagnosis, answer_field: "tumor-dx"}
  - {type: detection, answer_field: "box-left"}
  - {type: visual_grounding, answer_field: "box-left"}
