on:
  workflow_call:
    inputs:
      card: {type: string}
      debug: {type: boolean}
  workflow_dispatch:
    inputs:
      card: {type: choice, options: [npu, gpu]}
jobs:
  build:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        cc: [gcc, clang]
        version: [12, '13']
        board: ${{ fromJSON(vars.BOARDS) }}
    steps:
      - id: probe
        run: ./probe
      - {run: a, if: "github.ref == 'REFS/heads/main' || github.ref == ''"}
      - {run: a, if: "startsWith(github.ref, 'refs/tag') || startsWith(github.ref, 'refs/pull/')"}
      - {run: a, if: "github.event_name == 'schedule'"}
      - {run: a, if: "runner.os == 'macos' && steps.probe.outcome != ''"}
      - {run: a, if: "matrix.version == '12' || matrix.version == 13"}
      - {run: a, if: "matrix.board == 'any' || matrix.board.chip == 'any'"}
      - {run: a, if: "inputs.card == 'tpu'"}
      - {run: a, if: "inputs.debug == true || inputs.debug == 'true'"}
      - {run: a, if: "github.event.inputs.of_the_caller == 'true'"}
      - {run: a, if: "fromJSON(steps.probe.outputs.ready) == true"}
  switches:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        include: [{cc: gcc}, {cc: clang, skip: slow}]
    steps:
      - {run: a, if: "matrix.skip != 'everything'"}
