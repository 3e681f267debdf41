name: A stand-in for Tenstorrent's checkout
description: For runs that have no mirror of the real one.

runs:
  using: composite
  steps:
    - uses: actions/checkout@v4
      with: { submodules: recursive, lfs: true }
    - shell: bash
      run: git submodule foreach git lfs pull
