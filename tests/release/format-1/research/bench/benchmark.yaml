format: 1
name: synthetic-research
suite: research
settings:
  track: vqa
  description: Answer a question about each case's medical images.
  parameters: {}
  guidance: {}
  seconds: null
provenance:
  importer: qa
  split: null
  credit: null
  synthetic: true
licence: null
cases: 3
hashes:
  public/cases.jsonl: b50e473b3dabeb9621c50f27c0cbaf3b081181a27f6d6893133c3029dcb928ed
  private/references.jsonl: 0e542e3aa87c53c7fb5d57e2b459733b9d04c153a7a94b99902e18691e7684ee
  private/files.jsonl: 05ff80497e878c4b3b2743b5df3274371f11956b37c816afc676fb9f518f07da
