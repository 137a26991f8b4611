# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: Benchmark VLMs on trichoscopy images from a hair-loss clinic.
rows_per_patient: 2
columns:
  image: "TRI_{n:06}"
  subj: "H{p:03}"
  gender: {patient: [f, f, m]}
  duration_mo: {patient: {range: [1, 120]}}
  fam_hx: {patient: ["yes", "no", unknown]}
  ferritin: {patient: {range: [6, 210]}}
  current_meds: {some: [minoxidil, finasteride, clobetasol, spironolactone], join: "|"}
  device: [FotoFinder medicam 1000, DermLite DL4]
  dx: {one_hot: [androgenetic_alopecia, alopecia_areata, lichen_planopilaris, tinea_capitis, trichotillomania]}
  hair_density_cm2: {range: [45, 230]}
  focus: [sharp, sharp, sharp, blurred]
  annot_round: [1, 2]
  licence: CC-BY-NC
  partition: {patient: [train, train, test]}
reference:
  - {type: diagnosis, answer_field: "androgenetic_alopecia"}
  - {type: image_quality_assessment, answer_field: "focus"}
