on: push
jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        channel: [stable, canary]
        driver: [source, binary]
        os: [linux, mac]
        exclude: [{os: mac, driver: source}]
    steps:
      - id: cross
        if: vars.CROSS && matrix.os == 'mac' && matrix.driver == 'source'
        run: a
      - {name: Strip, if: "steps.cross.outcome == 'success'", run: a}
      - id: driver
        if: matrix.driver == 'source'
        run: a
      - id: load
        if: matrix.channel == 'stable' || steps.driver.outcome == 'success'
        run: a
      - {name: Test, if: "matrix.channel == 'stable' || steps.load.conclusion == 'success'", run: a}
  alternatives:
    runs-on: ubuntu-latest
    strategy:
      matrix: {os: [linux, mac, windows, bsd]}
    steps:
      - {id: apt, if: "matrix.os == 'linux'", run: a}
      - {id: brew, if: "matrix.os == 'mac'", run: a}
      - if: steps.apt.outcome == 'success' || steps.brew.outcome == 'success'
        run: a
