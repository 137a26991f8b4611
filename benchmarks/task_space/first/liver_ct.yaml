# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: A general benchmark for focal liver lesions on axial CT slices.
columns:
  Case: "LIV-{n:03}"
  Key slice: "LIV-{n:03}.png"
  Sex: [m, f]
  HBsAg: [pos, neg, neg]
  AFP ng/ml: {range: [1.0, 900.0]}
  Child-Pugh: [A, A, B, C]
  Slice thk: [1.25, 2.5, 5]
  Organ: liver
  Contrast phase: [non-contrast, arterial, portal venous, delayed]
  Liver contour: [smooth, smooth, nodular]
  Lesion attenuation: [hypodense, isodense, hyperdense]
  Capsule: [present, absent, not assessed]
  Dx: [HCC, hemangioma, metastasis, FNH, cholangiocarcinoma, simple cyst]
  Dx code: {by: Dx, map: {HCC: 1, hemangioma: 2, metastasis: 3, FNH: 4, cholangiocarcinoma: 5, simple cyst: 6}}
  Lesion description: {prose: [[A round, An oval, A lobulated], {by: Lesion attenuation, map: {hypodense: low-density, hyperdense: high-density}, else: subtle}, [mass lies in the right lobe, lesion lies in the left lobe, lesion abuts the dome], [with a sharp border, with an indistinct border], [and a uniform interior., and a central area of low density., and a mottled interior.]]}
  OS months: {range: [2, 80]}
reference:
  - {type: modality_identification, answer_field: "Contrast phase"}
  - {type: anatomy_attribute, answer_field: "Liver contour"}
  - {type: finding_attribute, answer_field: "Lesion attenuation"}
  - {type: finding_attribute, answer_field: "Capsule"}
  - {type: diagnosis, answer_field: "Dx"}
  - {type: finding_description, answer_field: "Lesion description"}
