# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: "Localization only: test whether models can put a box on the parasite in thin blood films, both unprompted and when told which stage to find."
rows_per_patient: 4
columns:
  slide: "TS{p:03}"
  fov_image: "fov/{n:05}.jpg"
  site: {patient: [Kisumu, Mbale, Chittagong]}
  Hb_g/dL: {patient: {range: [6.0, 14.5]}}
  RDT: {patient: [pos, pos, neg]}
  stain: Giemsa
  camera: {patient: [phone adapter, Olympus DP27]}
  species_pcr: {patient: [P. falciparum, P. vivax, P. malariae]}
  n_parasites_in_fov: 1
  object_label: [ring, ring, trophozoite, schizont, gametocyte]
  x1: "{x}"
  y1: "{y}"
  x2: "{x2}"
  y2: "{y2}"
  img_w: 640
  img_h: 512
  smear_quality: [good, acceptable, poor]
  annotator: [mk, jo]
reference:
  - {type: detection, answer_field: "x1"}
  - {type: visual_grounding, answer_field: "x1"}
