format: 1
name: synthetic-tools
suite: tools
settings:
  without_image: 3
  drafts: 3
provenance:
  importer: demo
  split: null
  credit: null
  synthetic: true
licence: null
cases: 3
hashes:
  public/cases.jsonl: 98184038c833ed80a285592731af43311046206d2c83bf780aff3d80caa0f280
  private/references.jsonl: dd9fb155d86d46dfe8070030e471be529d466b43ea157d86fbe4f03b6643a37f
  private/files.jsonl: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855
