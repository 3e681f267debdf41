on: push
jobs:
  build:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        cc: [gcc]
        include: ${{ fromJSON(vars.MORE) }}
    environment: {name: lab, url: "${{ steps.Last.outputs.url }}"}
    steps:
      - uses: some/reporter@v1
        with:
          for-the-post-step: ${{ steps.last.outcome }}
      - id: loop
        run: for name in a b; do echo "$name=1" >> $GITHUB_OUTPUT; done
      - id: file
        run: cat values >> $GITHUB_OUTPUT
      - id: label
        uses: ./actions/label
      - id: last
        run: |
          echo "first=1" >> $GITHUB_OUTPUT
          ./deploy.sh ${{ steps.loop.outputs.a }} ${{ steps.file.outputs.b }} ${{ steps.label.outputs.undeclared }}
          echo ${{ matrix.anything }} ${{ toJSON(steps.*.outcome) }} ${{ steps[vars.ID].outputs.x }}
          echo ${{ github.event.anything }} ${{ GITHUB.Repositoryurl }} ${{ secrets.ANY }}
  anchored:
    runs-on: ubuntu-latest
    strategy:
      matrix: {cross: [true, false]}
    steps: &steps
      - if: matrix.cross
        run: make ${{ matrix.options || '-j4' }}
  aliased:
    runs-on: ubuntu-latest
    steps: *steps
  remote:
    uses: some/where/.github/workflows/far.yml@v1 # bringup: ignore[missing-callee]
  after:
    needs: remote
    runs-on: ubuntu-latest
    steps:
      - run: echo ${{ needs.remote.outputs.anything }}
