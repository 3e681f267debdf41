"""The store of the warm caches, its quota, and who may use it."""

import io
import os
import time
from concurrent.futures import ThreadPoolExecutor
from email.message import Message
from pathlib import Path

import pytest

from bringup.actions.toolkit.messages import HttpRequest
from bringup.config.model import load_config
from bringup.secrets.trust import Trust
from bringup.warm.access import warm_access
from bringup.warm.compiler_cache import CompilerCache
from bringup.warm.compiler_service import CompilerService
from bringup.warm.garbage import collect_garbage
from bringup.warm.quota import list_entries
from bringup.warm.store import WarmStore

MIB = 2**20
TRUSTED = warm_access(Trust(), "write")


@pytest.fixture
def store(home):
    return WarmStore(home, "Lab/App", "compiler", MIB)


def files(home):
    return sorted(Path(home.path).glob("warm/*/compiler/*"))


def read(store, key):
    if entry := store.open("public", key):
        with entry:
            return entry.read()
    return None


def call(service, method, path, body=b"", length=None):
    headers = Message()
    headers["Content-Length"] = str(length or len(body))
    response = service.respond(method, HttpRequest(path, headers, io.BytesIO(body)))
    return response.status, b"".join(response.chunks)


def service_for(store, access=TRUSTED, scope="public"):
    return CompilerService(CompilerCache(store, None, access), "token", lambda: scope)


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: data[:-1] + b"?", lambda data: b""])
def test_a_damaged_entry_is_a_miss_and_is_removed(home, store, damage):
    store.save("public", "key", [b"an ", b"object"])
    assert read(store, "key") == b"an object"
    (file,) = files(home)
    file.write_bytes(damage(file.read_bytes()))
    assert read(store, "key") is None
    assert files(home) == []


def test_a_reader_sees_only_whole_entries_while_others_write_and_evict(store):
    def work(number):
        store.save("public", f"key{number % 30}", [bytes([number % 30]) * 30_000] * 2)
        return read(store, "key7")

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(work, range(200))) - {None} == {bytes([7]) * 60_000}


def test_the_quota_removes_what_was_used_longest_ago(home, store):
    for number in range(30):
        store.save("public", f"key{number}", [bytes(100_000)])
        os.utime(files(home)[0].with_name(f"public-key{number}"), (number, number))
        assert read(store, "key0")
        assert sum(entry.size for entry in list_entries(home)) <= MIB
    assert read(store, "key29")
    assert not read(store, "key1")


def test_gc_removes_unused_entries_and_what_a_killed_writer_left(home, store):
    for key in "old", "new":
        store.save("public", key, [b"data"])
    folder = files(home)[0].parent
    for name, age in ("public-old", 400 * 86400), (".new-killed", 7200), (".new-writing", 0):
        (folder / name).touch()
        os.utime(folder / name, (time.time() - age,) * 2)
    foreseen = collect_garbage(home, load_config(home), dry_run=True)
    assert foreseen == collect_garbage(home, load_config(home), dry_run=False)
    assert [file.name for file in files(home)] == [".new-writing", "public-new"]


def test_an_upload_that_is_cut_short_or_too_large_leaves_nothing(home, store):
    service = service_for(store)
    assert call(service, "PUT", "/token/ccache/a", b"half", length=8)[0] == 400
    assert call(service, "PUT", "/token/ccache/b", bytes(MIB))[0] == 200
    assert "quota_gib" in service.refusal
    assert files(home) == []


@pytest.mark.parametrize(
    ("trust", "mode", "reads", "writes"),
    [
        (Trust(), "write", ["open", "secret"], True),
        (Trust(), "read", ["open", "secret"], False),
        (Trust(), "write-only", [], True),
        (Trust(), "none", [], False),
        (Trust(cache_mode="read"), "write", ["open", "secret"], False),  # as pull_request_target
        (Trust("fork"), "write", ["open"], False),
        (Trust("upload"), "write", ["open"], False),
        (Trust("dependabot"), "write", ["open"], False),
        (Trust(fork_event=True), "write", ["open"], False),
        (Trust(altered=True), "write", ["open"], False),
    ],
)
def test_trust_and_cache_mode_decide_what_a_job_reads_and_writes(store, trust, mode, reads, writes):
    call(service_for(store), "PUT", "/token/ccache/open", b"open")
    call(service_for(store, scope="private"), "PUT", "/token/ccache/secret", b"secret")
    job = service_for(store, warm_access(trust, mode))
    assert [name for name in ("open", "secret") if call(job, "GET", f"/token/ccache/{name}")[0] == 200] == reads
    assert job.take_counts() == (len(reads), 2 - len(reads))
    assert call(job, "PUT", "/token/ccache/new", b"new")[0] == 200
    assert (call(service_for(store), "GET", "/token/ccache/new") == (200, b"new")) == writes


def test_another_jobs_token_is_refused(store):
    assert call(service_for(store), "PUT", "/other/ccache/a", b"data")[0] == 401


@pytest.mark.parametrize(
    ("result", "status"),
    [(b"bazel-out/k8-opt/bin/a.o", 200), (b"bazel-out/k8-opt/testlogs/a/test.xml", 404), (b"no outputs", 404)],
)
def test_the_result_of_a_bazel_test_is_never_stored(store, result, status):
    call(service_for(store), "PUT", "/token/bazel/1/ac/abc", result)
    assert call(service_for(store), "GET", "/token/bazel/1/ac/abc")[0] == status


def test_a_bazel_test_is_not_counted_as_a_compilation(store):
    job = service_for(store)
    for name, result in ("object", b"bazel-out/k8-opt/bin/a.o"), ("test", b"bazel-out/k8-opt/testlogs/a/test.xml"):
        call(job, "GET", f"/token/bazel/1/ac/{name}")
        call(job, "PUT", f"/token/bazel/1/ac/{name}", result)
    assert job.take_counts() == (0, 1)
