#!/bin/bash
set -euo pipefail
cd "$TT_METAL_HOME"
source python_env/bin/activate
echo "Profiling $ARCH_NAME in the environment '$TT_METAL_ENV'"

date=$(date +%Y_%m_%d_%H_%M_%S)
report=generated/profiler/reports/$date/ops_perf_results_$date.csv
mkdir -p "$(dirname "$report")"
build/test/test_operations models/weights.bin tt_metal/third_party/umd/pattern.bin |
    python tt_metal/tools/profiler/process_ops_logs.py >"$report"
cat "$report"
test "$(grep -c ^Matmul, "$report")" = 16 # two on each chip
