# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Can models name the disease in smartphone photos of skin rashes? Diagnosis only.
columns:
  photo_id: "IMG_{n:04}"
  age_group: [18-29, 30-49, 50-69, 70+]
  fitzpatrick: [I, II, III, IV, V, VI]
  itch: ["TRUE", "FALSE", UNK]
  duration: [days, weeks, months, years]
  body_site: [face, trunk, arm, leg, hand]
  morphology: {some: [papule, plaque, vesicle, macule, pustule], join: "|"}
  disease: {one_hot: [psoriasis, atopic_dermatitis, tinea_corporis, urticaria, lichen_planus]}
  phone: [iPhone, Samsung, other]
  consent: "yes"
reference:
  - {type: diagnosis, answer_field: "psoriasis"}
