name: Pull request

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  checks:
    name: Lint, tests and containers
    runs-on: ubuntu-latest
    timeout-minutes: 90
    env:
      NPURIG_BASE_IMAGE: python:3.11-slim
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: bash .ci/run

  chips:
    name: Three chips on the emulator
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: pip install .
      - run: npurig container build
      - run: npurig container run --config ci/rig.yaml --profile ci --report out
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report-emulator
          path: out

  replay:
    name: Replay the latest nightly
    if: vars.NPURIG_NIGHTLY != ''
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      actions: read
      contents: read
    steps:
      - uses: actions/checkout@v5
      - name: Download its recordings
        id: download
        env:
          GH_TOKEN: ${{ github.token }}
          BRANCH: ${{ github.event.repository.default_branch }}
        # A red night counts as well. Runs from other events could come from a fork whose branch has the same name.
        run: |
          runs=$(gh run list --workflow nightly.yml --branch "$BRANCH" --status completed --json databaseId,event,conclusion \
            --jq '.[] | select((.event == "schedule" or .event == "workflow_dispatch") and .conclusion != "cancelled") | .databaseId')
          for run in $runs; do
            count=$(gh api "repos/$GITHUB_REPOSITORY/actions/runs/$run/artifacts" \
              --jq '[.artifacts[] | select((.name | startswith("recording-")) and (.expired | not))] | length')
            if [ "$count" -gt 0 ]; then
              gh run download "$run" --pattern 'recording-*' --dir recordings
              echo "run=$run" >>"$GITHUB_OUTPUT"
              exit 0
            fi
          done
          echo "::error::No recent nightly left a recording, so this change was not compared with a card."
          exit 1
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: pip install .
      - name: Replay nightly run ${{ steps.download.outputs.run }}
        run: |
          status=0
          for recording in recordings/*/*.npurec; do
            npurig run --config ci/rig.yaml --profile replay --device "replay:$recording" \
              --report "out/$(basename "$recording" .npurec)" || status=1
          done
          exit "$status"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report-replay
          path: out
