# The CANN backend on Huawei's simulator and compiler, with no card. docs/reference/cann.md explains it.
name: Simulator

on:
  schedule:
    - cron: "43 19 * * 6" # UTC; early on Sunday in China
  workflow_dispatch:
    inputs:
      base:
        description: One of Huawei's CANN images
        default: ascendai/cann:9.0.0-910b-ubuntu22.04-py3.11
      soc:
        description: The chip that the image's tag names
        default: 910B

permissions:
  contents: read

concurrency:
  group: simulator

defaults:
  run:
    shell: bash

jobs:
  simulator:
    name: The contract and small kernels
    runs-on: ubuntu-latest
    timeout-minutes: 360
    env:
      BASE: ${{ inputs.base || 'ascendai/cann:9.0.0-910b-ubuntu22.04-py3.11' }}
      SOC: ${{ inputs.soc || '910B' }}
    steps:
      - uses: actions/checkout@v5
      - name: Make room for Huawei's image
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc
      - name: Build the image
        id: image
        run: |
          docker build --file ci/nightly.Dockerfile --build-arg BASE --tag npurig:simulator .
          mkdir out
      - name: Examine the simulator
        timeout-minutes: 30
        run: docker run --rm --init npurig:simulator doctor --device simulator --soc "$SOC"
      - name: Run the contract
        if: ${{ !cancelled() && steps.image.outcome == 'success' }}
        timeout-minutes: 150
        run: >-
          docker run --rm --init --volume "$PWD/out:/out" npurig:simulator
          run contract --device simulator --soc "$SOC" --report /out/contract
      - name: Run the small kernel cases
        if: ${{ !cancelled() && steps.image.outcome == 'success' }}
        timeout-minutes: 150
        run: >-
          docker run --rm --init --volume "$PWD/out:/out" npurig:simulator
          run kernel_loading/test_kernel_source.py kernel_loading/test_pipeline.py
          --device simulator --soc "$SOC" --report /out/kernels
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report-simulator
          path: out
          overwrite: true
