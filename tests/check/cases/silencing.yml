on: push
jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - run: echo ${{ matrix.a }} # bringup: ignore[unknown-matrix-key]
      - run: echo ${{ matrix.reported }}
      # bringup: ignore[unknown-step, constant-comparison]
      # The whole step is covered.
      - if: >-
          steps.a.outcome == 'success' &&
          github.ref == 'main'
        run: echo ${{ matrix.reported }}
      - run: echo ${{ steps.reported.outcome }}
  faulty:
    runs-on: ubuntu-latest
    steps:
      - run: echo ${{ nonsense }} # bringup: ignore[expression]
