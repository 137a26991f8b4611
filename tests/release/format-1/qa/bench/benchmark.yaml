format: 1
name: synthetic-qa
suite: qa
settings: {}
provenance:
  importer: qa
  split: null
  credit: null
  synthetic: true
licence: null
cases: 3
hashes:
  public/cases.jsonl: 4cd1c586b0eae1b3bd56ef814c8253110ba5756dc12c797fd5ac9f3bf8957006
  private/references.jsonl: 7718decb5b7c5c9d10d69973caa50438f872a165ac810e17ae490471ab9a97eb
  private/files.jsonl: 5006fcd16363cefee08075985791ab94f594ce3dc14cf69c588f878bdc515072
