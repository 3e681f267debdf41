name: Kernels
on: [push, pull_request]

defaults:
  run:
    working-directory: examples/cmake

jobs:
  style:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - name: No trailing white space
        run: "! git grep --line-number '[[:space:]]$'"

  build:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        type: [Debug, Release]
    steps:
      - uses: actions/checkout@v4
      - name: Configure
        run: cmake -B build -DCMAKE_BUILD_TYPE=${{ matrix.type }}
      - name: Build
        run: cmake --build build
      - name: Test
        run: cd build && ctest --output-on-failure
      - uses: actions/upload-artifact@v4
        with:
          name: kernels-${{ matrix.type }}
          path: examples/cmake/build/libkernels.a

  package:
    needs: [style, build]
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: examples/cmake
      - name: Compare sizes
        run: wc -c kernels-*/libkernels.a | tee -a "$GITHUB_STEP_SUMMARY"
