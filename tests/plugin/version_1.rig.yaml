version: 1
default: nightly
profiles:
  nightly:
    device: loopback
    chips: [910B]
    cards: [0, 1]
    suites: [test_night.py]
    size: default
    seed: 7
    workers: 0
    timeouts: {command: 60, lease: 600}
    may_not_skip: [test_night.py]
    known_divergences: &known
      - case: "*::test_known"
        chips: [910B]
        reason: it rounds up
  replay:
    known_divergences: *known
  spread:
    hosts: [4*ssh=npu1]
