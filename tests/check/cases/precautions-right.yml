on:
  push:
  workflow_dispatch:
    inputs:
      card: {type: string}
concurrency: build-${{ github.event_name == 'schedule' }}
jobs:
  build:
    runs-on: ubuntu-latest
    if: github.event_name != 'pull_request'
    strategy:
      matrix: {tests: [quick, full]}
    steps:
      - {run: a, if: "github.event_name == 'push' || github.event_name == 'merge_group'"}
      - {run: a, if: "github.ref_type == 'tag' || github.event_name == 'schedule'"}
      - {run: a, if: "matrix.tests != 'none'"}
      - run: make ${{ github.event_name == 'release' && 'dist' || 'all' }} ${{ inputs.flags || '-O2' }}
