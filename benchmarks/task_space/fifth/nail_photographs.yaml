# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Benchmark multimodal assistants on clinic pictures of diseased nails.
columns:
  photo: "IMG_{n:04}.JPG"
  pid: "N{p:03}"
  age_band: [18-29, 30-44, 45-59, 60+]
  occupation: [office, manual, healthcare, retired, ""]
  duration_mo: {range: [1, 60]}
  prev_tx: {some: [none recorded, topical antifungal, terbinafine, topical steroid], join: "|"}
  camera: [iPhone 12, Canon 90D]
  image_kind: [clinical photo, clinical photo, dermoscopy]
  digit: [thumb, other finger, great toe, lesser toe]
  _dx: {one_hot: [onychomycosis, nail_psoriasis, lichen_planus, subungual_haematoma, nail_matrix_naevus]}
  onycholysis: {by: nail_matrix_naevus, map: {1: 0}, else: [0, 1]}
  pitting: {by: nail_psoriasis, map: {1: [1, 1, 0]}, else: [0, 0, 0, 0, 0, 1]}
  KOH: {by: onychomycosis, map: {1: [pos, pos, neg]}, else: [neg, nd]}
  consent_publication: "yes"
  split: [train, train, test]
reference:
  - {type: modality_identification, answer_field: "image_kind"}
  - {type: anatomy_identification, answer_field: "digit"}
  - {type: diagnosis, answer_field: "onychomycosis"}
  - {type: finding_presence, answer_field: "onycholysis"}
  - {type: finding_presence, answer_field: "pitting"}
