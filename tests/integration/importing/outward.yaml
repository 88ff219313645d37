version: 1
defaults: { timeout: 60 }
jobs:
  - { id: purge, runtime: alpha, task: mechanical, cwd: cache, effect: scoped-write, destructive: true,
      prompt: Empty the cache., expected_output: No files. }
  - { id: tag, runtime: alpha, task: mechanical, cwd: ., effect: external-destructive, depends_on: [purge],
      prompt: Tag the release., expected_output: A tag. }
