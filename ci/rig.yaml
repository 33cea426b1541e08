# How the suites run in each place. docs/reference/configuration.md explains the keys.
version: 2
default: dev
profiles:
  dev:
    workers: auto

  ci:
    chips: [950, 910B, 310P]
    workers: auto

  nightly:
    device: cann
    size: nightly
    seed: random
    workers: 2 # a card serves one worker at a time, so raise this to the number of cards
    timeouts: {command: 120, lease: 1800}
    may_not_skip: [profiling/test_own_run.py]
    known_divergences: &known_divergences []

  # For --device replay:FILE. A pull request may change a test, so here a stale case need only pass on the emulator.
  replay:
    workers: auto
    known_divergences: *known_divergences
