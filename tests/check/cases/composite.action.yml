inputs:
  verbose: {default: 'false'}
outputs:
  port:
    value: ${{ steps.fnd.outputs.port }}
runs:
  using: composite
  steps:
    - id: find
      if: inputs.verbose == true
      shell: bash
      run: echo ${{ inputs.verbos }} ${{ matrix.of-the-caller }} ${{ github.head_ref }}
    - uses: ./in-the-callers-workspace
