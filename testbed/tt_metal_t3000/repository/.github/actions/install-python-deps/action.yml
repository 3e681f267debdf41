name: A stand-in that makes tt-metal's Python environment
description: It needs no packages.

runs:
  using: composite
  steps:
    - shell: bash
      run: python3 -m venv --without-pip python_env
