on:
  workflow_dispatch:
    inputs:
      target: {type: string}
run-name: ${{ inputs.tagret }} ${{ github.event.inputs.other }}
jobs:
  build:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        board: [{chip: phoenix}]
        include: [{flags: -O2}]
    outputs:
      version: ${{ steps.describe.outputs.version }}
    steps:
      - run: echo ${{ steps.describe.outputs.version }}
      - id: describe
        run: echo "version=$(git describe)" >> "$GITHUB_OUTPUT"
      - id: flash
        uses: ./actions/flash
        with: {image: a}
      - id: label
        uses: ./actions/label
      - run: |
          echo ${{ steps.descibe.outputs.version }}
          echo ${{ steps.describe.output.version }}
          echo ${{ steps.describe.outputs.tag }}
          echo ${{ steps.flash.outputs.port }}
          echo ${{ steps.label.outputs.was_added }}
          echo ${{ matrix.flag || '-O0' }} ${{ matrix['board'].chips }}
          echo ${{ github.branch }} ${{ runner.tmp }} ${{ job.name }} ${{ strategy.job_index }}
  called:
    uses: ./.github/workflows/callee.yml
    secrets: inherit
  test:
    needs: [called]
    runs-on: ubuntu-latest
    steps:
      - run: |
          echo ${{ needs.build.result }} ${{ needs.caled.result }}
          echo ${{ needs.called.outputs.wheels }} ${{ needs.called.status }}
          echo ${{ matrix.os }}
  publish:
    needs: build
    runs-on: ubuntu-latest
    steps:
      - run: echo ${{ needs.build.outputs.tag }}
