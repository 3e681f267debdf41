on: [push, pull_request]
jobs:
  build:
    if: ${{ github.actor }} == 'bot'
    runs-on: ubuntu-latest
    steps:
      - if: ${{ vars.A }} && ${{ vars.B }}
        run: a
      - if: |
          ${{ vars.A == 'yes' }}
        run: a
      - if: vars.A == 'npu' || 'gpu'
        run: a
      - if: success() && (vars.A != 'npu' || vars.A != 'gpu')
        run: a
      # These are right.
      - if: |
          vars.A == 'yes'
        run: a
      - if: >-
          ${{ vars.A == 'yes' }}
        run: a
      - if: (vars.A || 'npu') == 'npu'
        run: echo ${{ vars.A || 'npu' }}
      - if: vars.A != 'npu' || vars.B != 'gpu'
        run: a
