- id: unstale-check
  name: unstale check
  description: Fail if a stored result is out of date. Uses the unstale on PATH.
  entry: unstale check
  language: system
  pass_filenames: false
  always_run: true
