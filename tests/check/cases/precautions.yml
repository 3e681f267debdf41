on:
  push:
  workflow_dispatch:
    inputs:
      card: {type: string}
jobs:
  build:
    runs-on: ubuntu-latest
    if: always() && github.ref_type == 'tag' && github.event_name == 'release'
    strategy:
      matrix: {tests: [quick, full]}
    steps:
      - {run: a, if: "github.event_name != 'shedule'"}
      - {run: a, if: "matrix.tests != 'quik'"}
      - run: make ${{ inputs.cards || 'npu' }}
  first: {uses: far/away/.github/workflows/build.yml@v1}
  second: {uses: far/away/.github/workflows/build.yml@v1}
