# A synthetic table. The reference is model-labelled, and was fixed before any planner saw the table.
goal: A comprehensive benchmark for focal testicular lesions on ultrasound.
file: xlsx
columns:
  "No.": "{n}"
  File Name: "TUS-{n:03}.tif"
  Age: {range: [17, 68]}
  Presentation: {some: [palpable lump, pain, infertility work-up, incidental], join: " / "}
  Hx cryptorchidism: ["No", "No", "No", "Yes"]
  AFP: [{range: [1.0, 9.0]}, {range: [10.0, 850.0]}, not done]
  b-hCG: ["<2", "<2", {range: [3, 900]}]
  US system: [Aplio i800, EPIQ 7]
  Max diam. (mm): {range: [4, 58]}
  Echotexture of lesion: [hypoechoic, hypoechoic, hyperechoic, mixed]
  Well-defined: ["Yes", "Yes", "No"]
  Intralesional flow: ["Yes", "Yes", "No"]
  Hydrocele: ["No", "No", "Yes"]
  Microlithiasis: ["No", "No", "No", "Yes"]
  Histopathology: [seminoma, seminoma, embryonal carcinoma, Leydig cell tumour, epidermoid cyst, lymphoma, pending]
  B/M: {by: Histopathology, map: {Leydig cell tumour: benign, epidermoid cyst: benign, pending: ""}, else: malignant}
  Surgery: [radical orchiectomy, radical orchiectomy, testis-sparing]
  Sonographer's description: {prose: [{by: Echotexture of lesion, map: {hypoechoic: A hypoechoic lesion lies, hyperechoic: An echogenic lesion lies}, else: A lesion of mixed echogenicity lies}, [in the upper pole, in the lower pole, close to the mediastinum testis], {by: Well-defined, map: {"Yes": and is sharply demarcated.}, else: and blends into the surrounding parenchyma.}, {by: Intralesional flow, map: {"Yes": [Vessels cross it on colour Doppler., There is brisk internal flow.]}, else: It is avascular on colour Doppler.}, [The tunica is intact., The testicular contour bulges slightly., There is no posterior shadowing.]]}
reference:
  - {type: finding_attribute, answer_field: "Echotexture of lesion"}
  - {type: finding_attribute, answer_field: "Well-defined"}
  - {type: finding_attribute, answer_field: "Intralesional flow"}
  - {type: finding_presence, answer_field: "Hydrocele"}
  - {type: finding_presence, answer_field: "Microlithiasis"}
  - {type: diagnosis, answer_field: "Histopathology"}
  - {type: pathology_status, answer_field: "B/M"}
  - {type: finding_description, answer_field: "Sonographer's description"}
