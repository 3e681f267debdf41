on: push
jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      matrix: {os: [linux, mac, windows]}
    steps:
      - {id: apt, if: "matrix.os == 'linux'", run: ./a}
      - {id: brew, if: "matrix.os == 'mac'", run: ./a}
      - {if: "steps.apt.outcome == 'success'", run: a}
      - {if: "steps.apt.outputs.changed == 'true'", run: a}
      - {if: "failure() && (steps.apt.outcome == 'failure' || steps.brew.outcome == 'failure')", run: a}
      - {if: "steps.apt.outcome == 'success' && matrix.os != 'mac'", run: a}
      - {id: parked, if: false, run: a}
      - {if: "steps.parked.outcome == 'success'", run: a}
      - {if: "false && matrix.os == 'mac'", run: a}
      - {if: "contains(steps.*.outcome, 'failure') || hashFiles('x')", run: a}
