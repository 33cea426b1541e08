# docs/guides/nightly.md sets this up. It does nothing until the repository variable NPURIG_NIGHTLY lists the runners.
name: Nightly

on:
  schedule:
    - cron: "17 18 * * *" # UTC; 02:17 in China
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: nightly

defaults:
  run:
    shell: bash

jobs:
  card:
    name: On ${{ matrix.label }}
    if: vars.NPURIG_NIGHTLY != ''
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(vars.NPURIG_NIGHTLY) }}
    runs-on: [self-hosted, linux, "${{ matrix.label }}"]
    timeout-minutes: 360
    env:
      BASE: ${{ matrix.base }}
      LABEL: ${{ matrix.label }}
    steps:
      - uses: actions/checkout@v5
      - name: Install npurig on the host
        run: |
          "${PYTHON:-python3}" -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --quiet .
          echo "$RUNNER_TEMP/venv/bin" >>"$GITHUB_PATH"
      - name: Build the image
        run: npurig container build nightly --base "$BASE" --network host ${PIP_INDEX_URL:+--build-arg PIP_INDEX_URL}
      - name: Examine the cards
        continue-on-error: true # one bad card must not cost the others their night
        run: exec npurig container doctor
      - name: Run and record
        id: night
        timeout-minutes: 300
        # With exec, a cancellation reaches npurig, which removes the container.
        run: exec npurig container run --config ci/rig.yaml --profile nightly --report "out/$LABEL" --record "recording/$LABEL.npurec"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.night.outcome != 'skipped' }} # or an older night's files could go up
        with:
          name: recording-${{ matrix.label }}
          path: recording
          retention-days: 14
          compression-level: 0
          overwrite: true
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.night.outcome != 'skipped' }}
        with:
          name: report-${{ matrix.label }}
          path: out
          overwrite: true
      - name: Remove older nights' images
        if: ${{ !cancelled() }}
        continue-on-error: true
        run: docker image prune --force --filter label=npurig=nightly

  report:
    name: One report
    needs: card
    if: ${{ !cancelled() && needs.card.result != 'skipped' }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      actions: read
      contents: read
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: pip install .
      - uses: actions/download-artifact@v5
        with:
          pattern: report-*
          path: reports
          merge-multiple: true
      - name: Download the previous night's report
        continue-on-error: true # the page then says that it has nothing to compare with
        env:
          GH_TOKEN: ${{ github.token }}
        # A red night counts as well. Runs from other events could come from a fork whose branch has the same name.
        run: |
          runs=$(gh run list --workflow nightly.yml --branch "$GITHUB_REF_NAME" --status completed --json databaseId,event,conclusion \
            --jq '.[] | select((.event == "schedule" or .event == "workflow_dispatch") and .conclusion != "cancelled") | .databaseId')
          for run in $runs; do
            if gh run download "$run" --name report --dir previous; then
              break
            fi
          done
      - name: Merge the reports
        env:
          RUNNERS: ${{ vars.NPURIG_NIGHTLY }}
        # Every runner is named, so that one which left no report makes the page red.
        run: jq -r '"reports/" + .[].label' <<<"$RUNNERS" | xargs -d '\n' npurig report merge -o out --previous previous
      - name: List what changed
        if: ${{ !cancelled() && hashFiles('previous/junit.xml') != '' }}
        # Fewer cases, or more skipped ones, are worth a look, but only the night's own verdict fails the job.
        run: npurig report diff previous out | sed 's/^/    /' | tee -a "$GITHUB_STEP_SUMMARY" || true
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: out
          overwrite: true
