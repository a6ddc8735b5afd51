- id: vend-check
  name: vend check
  description: Check pins, the lock and the history, and judge the change being committed.
  entry: vend check --base HEAD
  language: rust
  pass_filenames: false
  always_run: true
