# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: A broad benchmark of dermoscopic image understanding for pigmented skin lesions.
columns:
  image: "DSC_{n:07}"
  lesion_id: "L{p:05}"
  age_approx: [25, 35, 45, 55, 65, 75, ""]
  personal_hx_mm: ["False", "False", "True"]
  image_type: dermoscopic
  dx: {one_hot: [MEL, NV, BCC, BKL, DF]}
  benign_malignant: {by: MEL, map: {1: malignant}, else: {by: BCC, map: {1: malignant}, else: benign}}
  dx_confirm: histopathology
  pigment_network: [absent, typical, atypical]
  blue_whitish_veil: [absent, absent, present]
  lesion_symmetry: [symmetric, asymmetric in one axis, asymmetric in two axes]
  breslow_mm: {by: MEL, map: {1: {range: [0.2, 4]}}, else: NA}
  attribution: [Clinic A, Clinic B]
  license: CC-BY-NC
reference:
  - {type: diagnosis, answer_field: "MEL"}
  - {type: pathology_status, answer_field: "benign_malignant"}
  - {type: finding_attribute, answer_field: "pigment_network"}
  - {type: finding_presence, answer_field: "blue_whitish_veil"}
  - {type: finding_attribute, answer_field: "lesion_symmetry"}
