on: push
defaults: {run: {shell: bash}}
jobs:
  careful:
    runs-on: ubuntu-latest
    steps:
      - id: tools
        uses: actions/cache@v4
        with: {path: tools, key: tools}
      - if: steps.tools.outputs.cache-hit != 'true'
        run: |
          rm -r tools || true
          make clean || true
          make -j8 || make -j1
          make install | tee log
          make check || echo "make || true"
      - if: steps.tools.outputs.cache-hit != 'true'
        run: make || { echo failed; exit 1; }
      - uses: actions/cache@v4
        with: {path: ~/.ccache, key: ccache}
      - run: CCACHE_DIR=~/.ccache make docs || true
  saved-on-success:
    runs-on: ubuntu-latest
    steps:
      - {id: build, run: make sdk, continue-on-error: true}
      - if: steps.build.outcome == 'success'
        uses: actions/cache/save@v4
        with: {path: sdk, key: sdk}
  distinct:
    runs-on: ${{ matrix.os }}
    strategy:
      matrix: {os: [linux, mac], llvm: [18, 19]}
    steps:
      - id: commit
        run: ./resolve ${{ matrix.llvm }}
      - id: llvm
        uses: actions/cache@v4
        with:
          path: llvm
          key: ${{ runner.os }}-${{ steps.commit.outputs.sha }}
      - {if: "steps.llvm.outputs.cache-hit != 'true'", run: ninja}
  shards:
    runs-on: ubuntu-latest
    strategy:
      matrix: {shard: [1, 2]}
    steps:
      - id: modules
        uses: actions/cache@v4
        with: {path: node_modules, key: modules}
      - {if: "steps.modules.outputs.cache-hit != 'true'", run: npm ci}
      - {if: "steps.modules.outputs.cache-hit != 'true' && matrix.shard == 1", run: make native}
