"""The JSON samples are from Google Benchmark 1.7.1 and pytest-benchmark 5.3.1."""

import math
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bringup.errors import BringupError
from bringup.reports.benchmarks import is_benchmark_json, read_benchmark_json
from bringup.reports.metric_csv import is_metric_csv, read_history, read_metric_csv
from bringup.reports.metrics import make_metric
from bringup.reports.numbers import Notation

SAMPLES = Path(__file__).with_name("samples")
GOOGLE, PYTEST = ((SAMPLES / f"{tool}-benchmark.json").read_bytes() for tool in ("google", "pytest"))


def by_name(metrics):
    found = {}
    for name, unit, better, value in metrics:
        found.setdefault(name, [unit, better]).append(float(f"{value:.4g}"))
    return found


def test_google_benchmark():
    assert is_benchmark_json(GOOGLE[:4096])
    found = by_name(read_benchmark_json(GOOGLE))
    assert found["BM_Tiles/repeats:3"] == ["ns", "lower", 383.1, 459.6, 553.4]
    assert found["BM_Tiles/repeats:3 tiles"] == ["", "neither", 16, 16, 16]
    assert found["BM_Means/repeats:2 cpu_time"] == ["ns", "lower", 0.369]
    assert found["BM_Copy/64 bytes_per_second"] == ["B/s", "higher", 2.25e10]
    assert len(found) == 11  # and so no NaN, complexity, deviation or benchmark that failed


def test_pytest_benchmark():
    assert is_benchmark_json(PYTEST[:4096])
    assert by_name(read_benchmark_json(PYTEST)) == {
        "test_speed.py::test_sort[10]": ["ns", "lower", 741],
        "test_speed.py::test_sort[100]": ["ns", "lower", 2154],
    }


@pytest.mark.parametrize(
    "data", [GOOGLE[:2000], b"[" * 100_000, b"[]", b'{"benchmarks": [1]}', b'{"machine_info": 1, "benchmarks": [{}]}']
)
def test_bad_json_is_refused(data):
    with pytest.raises(BringupError):
        read_benchmark_json(data)


def test_a_table_is_not_held_past_its_limit():
    with pytest.raises(BringupError, match="500,000 cells"):
        read_metric_csv("a.csv", b"metric,value" + b",x" * 5000 + b"\na,1" * 1_000_000)


def test_the_profiler_adds_up_the_calls_of_the_busiest_chip():
    data = b"""OP CODE,OP TYPE,DEVICE ID,ATTRIBUTES,HOST DURATION [ns],DEVICE KERNEL DURATION [ns]
start,signpost,,,,
Matmul,tt_dnn_device,0,"{'a': '1', 'b': '2'}",9,100
Matmul,tt_dnn_device,1,,9,150
Matmul,tt_dnn_device,0,,9,100
Softmax,tt_dnn_device,1,,9,70
Pad,tt_dnn_cpu,,,9,-
"""
    totals = {metric.name: metric.value for metric in read_metric_csv("ops.csv", data)}
    assert totals == {"Matmul kernel time": 200, "Softmax kernel time": 70, "all ops kernel time": 220}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("out.csv", "metric,value\nfps,30\nlost,NaN", {"fps": ["", "higher", 30]}),
        ("out.csv", "Name;Value;Unit\ndma;1,5;GB/s", {"dma": ["GB/s", "higher", 1.5]}),
        ("perf/out.csv", "name,rounds,Time (ms)\nadd,9,2", {"add time": ["ms", "lower", 2]}),
        (
            "out.csv",
            "iterations,GFLOPS,kernel,size\n901,1,mm,8\n77,3,mm,16",
            {"mm/8 gflops": ["GFLOPS", "higher", 1], "mm/16 gflops": ["GFLOPS", "higher", 3]},
        ),
        ("out.csv", "name,value\nanswer,42", {}),
        ("songs.csv", "name,length (s)\nYesterday,125", {}),
        ("bench.csv", "name,rows,items\na,1,2", {}),
        ("out.csv", "commit,metric,value\na,size,1\nb,size,2", {}),
    ],
)
def test_which_tables_are_metrics(name, text, expected):
    data = text.encode()
    assert by_name(read_metric_csv(name, data) if is_metric_csv(name, data) else []) == expected


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "commit,metric,value\n0012,café,1234.5\n1e5,café,1500",
        'commit,metric,value\r0012,café,"1,234.5"\r1e5,café,"1,500"\r',
        "sep=;\r\nCommit;METRIC;Value\r\n0012;café;1.234,5\r\n;;\r\n1e5;café;1.500\r\n",
        "Nightly, results\n\n\tvalue \tnote\t metric\tcommit\n\t 1\u00a0234,5\tx\tcafé \t0012\n\t1,5E+03\t\tcafé\t'1e5",
    ],
)
def test_a_history_reads_alike_however_it_was_saved(text, encoding):
    rows = [(row.commit, row.metric.name, row.metric.value) for row in read_history(text.encode(encoding))]
    assert rows == [("0012", "café", 1234.5), ("1e5", "café", 1500)]


@pytest.mark.parametrize("row", ["b;m;fast", "b;m;NaN", "b;m;1e999", "b;m;", ";m;1", "b;;1", "b;m;1;5", "b;m;1.002"])
def test_a_bad_row_is_named_by_its_line(row):
    with pytest.raises(BringupError, match="line 4"):
        read_history(f"commit;metric;value\na;m;998\n\n{row}\n".encode())


@given(st.floats(1e-9, 1e15), st.sampled_from(["", ",", " ", "'"]), st.booleans())
def test_numbers_survive_their_notation(value, spacer, with_comma):
    text = f"{value:,.4f}".replace(",", spacer)
    text = text.translate(str.maketrans(".,", ",.")) if with_comma else text
    assert Notation([text]).read(text) == float(f"{value:.4f}")


@given(st.text('ab,;"\n\r\t\0.0123e-', max_size=40))
def test_any_rows_give_finite_values_or_a_message(text):
    with suppress(BringupError):
        assert all(math.isfinite(one.value) for one in read_metric_csv("a.csv", f"metric,value\n{text}".encode()))


@pytest.mark.parametrize(
    ("name", "unit", "better"),
    [("x", "tok/s", "higher"), ("throughput", "", "higher"), ("all ops", "ms", "lower"), ("loops", "", "lower")],
)
def test_the_direction_follows_the_unit_and_then_the_name(name, unit, better):
    assert make_metric(name, 1, unit).better == better
