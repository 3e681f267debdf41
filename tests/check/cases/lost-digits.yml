on:
  workflow_dispatch:
    inputs:
      sdk: {type: choice, options: [2.9, 2.10]}
      ratio: {type: number, default: 1.50}
env:
  ACCOUNT: 012345678901
  CHANNEL: 1234567890123456789
  COMMIT: 1234e56
  # These are right.
  THRESHOLD: 0.50
  SCALE: 2.0
  MODE: 0755
  EPSILON: 1e-5
  QUOTED: '3.10'
jobs:
  test:
    runs-on: [self-hosted, 20.04, 20.10]
    timeout-minutes: 1.50
    strategy:
      matrix:
        python: [3.9, 3.10]
        ruby: [2.7, 3.0]
        scale: [1.0, 1.5]
        exclude: [{python: 3.10, ruby: 2.7}]
    steps:
      - uses: some/setup@v1
        with:
          go-version: 1.20
          ruby-version: ${{ matrix.ruby }}
