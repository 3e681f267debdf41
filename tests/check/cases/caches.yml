on: push
jobs:
  swallowed:
    runs-on: ubuntu-latest
    steps:
      - id: tools
        uses: actions/cache@v4
        with: {path: out/tools, key: tools}
      - if: steps.tools.outputs.cache-hit != 'true'
        run: |
          # make || true, in a comment
          (cd tools && make -j4 \
            all) || true
      - if: steps.tools.outputs.cache-hit != 'true'
        run: cargo build | tee log
      - run: |
          set +e
          cmake --build out/tools
          echo done
      - if: ${{ !steps.tools.outputs.cache-hit }}
        continue-on-error: true
        run: ./scripts/build-all.sh
  saved-anyway:
    runs-on: ubuntu-latest
    steps:
      - id: sdk
        uses: actions/cache/restore@v4
        with: {path: sdk, key: sdk}
      - if: steps.sdk.outputs.cache-hit != 'true'
        run: ninja
      - if: always()
        uses: actions/cache/save@v4
        with: {path: sdk, key: sdk}
  shared:
    runs-on: ubuntu-latest
    strategy:
      matrix: {cc: [gcc, clang], suite: [unit, lit]}
    steps:
      - id: same
        uses: actions/cache@v4
        with:
          path: sdk
          key: sdk-${{ matrix.cc }}-${{ hashFiles('sdk.lock') }}
      - {name: Build the SDK, if: "steps.same.outputs.cache-hit != 'true'", run: make sdk}
      - id: different
        uses: actions/cache@v4
        with:
          path: runtime
          key: runtime-${{ runner.os }}
      - if: steps.different.outputs.cache-hit != 'true'
        run: make runtime CC=${{ matrix.cc }}
