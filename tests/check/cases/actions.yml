on: push
jobs:
  flash:
    runs-on: ubuntu-latest
    steps:
      - uses: ./actions/flash
      - uses: ./actions/flash
        with: {imgae: a, slow: true, colour: red}
      - uses: ./actions/broken
      - uses: ./actions/gone
      # These are right.
      - uses: ./actions/flash
        with: {IMAGE: a}
      - uses: ./actions/flash
        with: ${{ fromJSON(vars.INPUTS) }}
      - uses: not/at-hand@v1
        with: {anything: a}
      - uses: actions/checkout@v4
        with: {repository: some/tools, path: tools}
      - uses: ./tools/action
      - run: ./generate made/action.yml
      - uses: ./made
