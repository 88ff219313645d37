version: 1
concurrency: 3
defaults:
  timeout: 10m
jobs:
  - id: find
    runtime: alpha
    task: scout
    cwd: .
    prompt: Find where the version is written.
    expected_output: A list of files.
  - id: bump
    runtime: beta
    fallback_runtime: [gamma]
    task: implement
    importance: high
    effect: scoped-write
    cwd: pkg
    depends_on: [find]
    prompt: |
      Raise the version to 2.
      Leave "the rest" as it is.
    expected_output: The new version file.
    checks:
      - grep -qx 2 version
      - Nothing else is touched.
  - id: notes
    runtime: internal
    task: docs
    cwd: .
    disallowed_tools: [Bash]
    prompt: Draft the release notes.
    expected_output: Three sentences.
  - id: judge
    runtime: alpha
    task: review
    cwd: .
    depends_on: [bump, notes]
    prompt: Be strict.
    expected_output: A verdict.
