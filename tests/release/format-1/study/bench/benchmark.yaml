format: 1
name: synthetic-study
suite: study
settings:
  kind: volumes
  questions:
  - key: diagnosis
    text: Which of these best describes this case?
    options:
    - cyst
    - normal
    - tumour
  negative:
  - normal
provenance:
  importer: studies
  split: null
  credit: null
  synthetic: true
licence: null
cases: 1
hashes:
  public/cases.jsonl: 560dc3143ee8c9040266e3939cb619b38330b9b7a724cc1bb4f40e2e6afd869f
  private/references.jsonl: 272100d2dd84de64285fa321873ecd07df366aee6f3d3bf805ceaf9ea9886f3e
  private/files.jsonl: e330e016d5c91c162f4c3434128d983a20835b02aa77172bab754c5c92b1649a
