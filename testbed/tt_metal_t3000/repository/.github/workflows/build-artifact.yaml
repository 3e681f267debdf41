name: A stand-in for tt-metal's build

on:
  workflow_call:
    inputs:
      arch: { type: string, required: true, description: A JSON list of architectures }
      tracy: { type: boolean, default: false, description: Build with the profiler }

jobs:
  build-artifact:
    strategy:
      matrix:
        arch: ${{ fromJSON(inputs.arch) }}
    runs-on: [build, in-service]
    env:
      ARCH: ${{ matrix.arch }}
      TRACY: ${{ inputs.tracy }}
      INHERITED: ${{ secrets.SLACK_WEBHOOK_URL != '' }}
    steps:
      - uses: tenstorrent-metal/metal-workflows/.github/actions/checkout-with-submodule-lfs@v2.0.0
      - name: Build
        run: |
          echo "Secrets are inherited: $INHERITED"
          cmake -B build -G Ninja -DENABLE_TRACY="$TRACY"
          cmake --build build
          tar -cvf "ttm_$ARCH.tar" build/lib build/test
      - uses: actions/upload-artifact@v4
        with:
          name: TTMetal_build_${{ matrix.arch }}${{ inputs.tracy && '_profiler' || '' }}
          path: ttm_${{ matrix.arch }}.tar
