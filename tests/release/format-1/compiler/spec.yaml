# An Overread specification. It decides the whole benchmark, and you may edit it.
# Then `overread lock` verifies it and `overread build` makes the items. Comments and layout do not count.
format: 1
name: lesions
suite: qa
planner: rules

# The goal, and what was read from it.
requirement:
  goal: Read breast ultrasound.
  modality: ultrasound

# Where the annotations lie, relative to this file, and which column plays which role.
sources:
  table: table.csv
  images: images
  image: image
  patient: patient
  group: patient
  masks:
  - name: mask
  numbers:
  - Age

# Shares are equal over categories, then types, then tasks. `count` under a task's `items` fixes its number.
sampling:
  items: 1000
  seed: 0
  balance: true
  per_image: 20

# Delete a task to drop it. `values` maps a whole cell to its option: cells may share one, and others yield no item.
# A task's templates must all ask the same thing.
tasks:
- id: finding_attribute.shape
  type: finding_attribute
  definition:
    category: finding
    description: finding_attribute.shape
  evidence:
    answer_field: Shape
    values:
      oval: oval
      round: round
      irregular: irregular
  protocol:
    response: choice
    metrics:
    - accuracy
    - macro_f1
  items:
    templates:
    - What is the shape?
    - Name the shape.
    options:
    - oval
    - round
    - irregular

- id: pathology_status
  type: pathology_status
  definition:
    category: assessment
    description: pathology_status
  evidence:
    answer_field: Pathology
    values:
      benign: benign
      malignant: malignant
  protocol:
    response: choice
    metrics:
    - accuracy
    - macro_f1
  items:
    templates:
    - What is the pathology of the lesion?
    options:
    - benign
    - malignant

- id: detection
  type: detection
  definition:
    category: localization
    description: detection
  evidence:
    answer_field: mask
  protocol:
    response: box
    metrics:
    - iou
    - accuracy
  items:
    templates:
    - Locate the lesion.

# These fields have no task either. Short values stay in the private half, for subgroup results.
rejected:
- field: Age
  rule: not_visible
  reason: It is demographic.
