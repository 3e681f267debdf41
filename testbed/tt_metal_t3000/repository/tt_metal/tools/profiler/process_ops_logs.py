"""Turn the profiler's lines into an ops_perf_results CSV.

These are the leading columns of the real report. The times are the host's, at a made-up 1 GHz.
"""

import csv
import sys

report = csv.writer(sys.stdout, lineterminator="\n")
latest_ends = {}
for count, line in enumerate(sys.stdin, 1):
    name, *numbers = line.split()
    chip, start, end = map(int, numbers)
    gap = start - latest_ends.get(chip, start)
    latest_ends[chip] = end
    row = {
        "OP CODE": name,
        "OP TYPE": "tt_dnn_device",
        "GLOBAL CALL COUNT": count,
        "DEVICE ID": chip,
        "ATTRIBUTES": "{'stand_in': 'true'}",
        "MATH FIDELITY": "HiFi4",
        "CORE COUNT": 1,
        "PARALLELIZATION STRATEGY": "",
        "HOST START TS": start,
        "HOST END TS": end,
        "HOST DURATION [ns]": end - start,
        "DEVICE FW START CYCLE": start,
        "DEVICE FW END CYCLE": end,
        "OP TO OP LATENCY [ns]": gap,
        "OP TO OP LATENCY BR/NRISC START [ns]": gap,
        "DEVICE FW DURATION [ns]": end - start,
        "DEVICE KERNEL DURATION [ns]": end - start,
    }
    if count == 1:
        report.writerow(row)
    report.writerow(row.values())
