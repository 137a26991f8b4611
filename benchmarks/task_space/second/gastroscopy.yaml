# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Test recognising the kind of lesion in upper GI endoscopy images and describing it in words.
columns:
  Img: "egd{n:04}.jpg"
  Pt: "{p:05}"
  Sex (1=M, 2=F): [1, 2]
  PPI use: ["yes", "no"]
  Hb g/dL: {range: [7.0, 16.0]}
  Urea breath test: [pos, neg, ND]
  Landmark: [esophagus, cardia, gastric body, antrum, duodenal bulb]
  lesion: {one_hot: [Lesion_ulcer, Lesion_erosion, Lesion_polyp, Lesion_varices]}
  Endoscopist's description of lesion: {prose: [{by: Lesion_ulcer, map: {1: A crater with a white base}, else: {by: Lesion_polyp, map: {1: A rounded protrusion}, else: {by: Lesion_varices, map: {1: A bluish tortuous column}, else: A shallow mucosal break}}}, [is seen at the centre, lies on the near wall, lies on a fold, is seen at the lower edge], [with reddened mucosa around it, with pale mucosa around it, with normal mucosa around it], [and no active bleeding., and slight oozing., and a little adherent mucus.]]}
  Sedation: [propofol, midazolam, none]
  Comments: ["", "", "", repeat in 8 weeks, consent form rescanned]
reference:
  - {type: finding_type, answer_field: "Lesion_ulcer"}
  - {type: finding_description, answer_field: "Endoscopist's description of lesion"}
