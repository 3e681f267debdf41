on:
  workflow_call:
    outputs:
      wheel:
        value: ${{ jobs.named.outputs.weel }} ${{ jobs.gone.outputs.wheel }}
jobs:
  named:
    uses: ./.github/workflows/callee.yml
    secrets:
      index: ${{ secrets.MAY_BE_INHERITED }}
  inheriting:
    uses: ./.github/workflows/callee.yml
    secrets: inherit
  missing:
    uses: ./.github/workflows/gone.yml
