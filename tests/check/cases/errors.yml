on:
  push:
  workflow_dispatch:
    inputs:
      card: {type: choise}
jobs:
  faulty:
    runs-on: ubuntu-latest
    steps:
      - id: dropped
        rnu: a
      - run: echo ${{ steps.dropped.outputs.a }} ${{ inputs.card }}
        if: github.ref == 'main'
  sound:
    runs-on: ubuntu-latest
    steps:
      - run: echo ${{ steps.none.outputs.a }}
