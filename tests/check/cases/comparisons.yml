on:
  push:
  workflow_dispatch:
    inputs:
      card: {type: choice, options: [npu, gpu]}
      debug: {type: boolean}
      note: {type: string}
jobs:
  build:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        cc: [gcc, clang]
        asan: [true, false]
        board: [{chip: phoenix}, {chip: strix}]
    outputs:
      ready: ${{ steps.probe.outputs.ready }}
    steps:
      - id: probe
        run: ./probe
      - {run: a, if: "github.ref == 'main'"}
      - {run: a, if: "'refs/head/main' != github.ref"}
      - {run: a, if: "github.ref == 'refs/tags/v*'"}
      - {run: a, if: "github.ref == 'refs/tags/'"}
      - {run: a, if: "startsWith(github.ref, 'refs/tag/v')"}
      - {run: a, if: "startsWith(github.ref, 'v')"}
      - {run: a, if: "github.ref_name == 'refs/heads/main'"}
      - {run: a, if: "github.event_name == 'pull-request'"}
      - {run: a, if: "github.event_name == 'schedule'"}
      - {run: a, if: "github.event_name != 'workflow_call'"}
      - {run: a, if: "steps.probe.outcome == 'failed'"}
      - {run: a, if: "job.status == 'skipped'"}
      - {run: a, if: "runner.os == 'ubuntu'"}
      - {run: a, if: "runner.arch == 'amd64'"}
      - {run: a, if: "matrix.cc == 'clang++'"}
      - {run: a, if: "matrix.asan == 'true'"}
      - {run: a, if: "matrix.board.chip == 'krackan'"}
      - {run: a, if: "inputs.card == 'tpu'"}
      - {run: a, if: "github.event.inputs.card == 'fpga'"}
      - {run: a, if: "inputs.debug == 'true'"}
      - {run: a, if: "inputs.note == true"}
      - {run: a, if: "github.event.inputs.debug == true"}
      - {run: a, if: "steps.probe.outputs.ready == true"}
      - if: contains(fromJSON('["push", "pul_request"]'), github.event_name)
        run: a
  report:
    needs: build
    if: >-
      contains(needs.*.result, 'canceled') ||
      needs.build.outputs.ready != true
    runs-on: ubuntu-latest
    steps: [run: a]
