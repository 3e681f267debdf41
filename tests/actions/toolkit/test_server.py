"""What no well-behaved client sends."""

import gzip
import json
import socket
import threading
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

ARTIFACTS = "/twirp/github.actions.results.api.v1.ArtifactService"
CACHES = "/_apis/artifactcache/caches"


def address(server):
    url = urlsplit(server.env["ACTIONS_RESULTS_URL"])
    return url.hostname, url.port


@pytest.fixture
def send(server):
    def send(method, url, body=None, **headers):
        headers = {"Authorization": f"Bearer {server.token}"} | {k.replace("_", "-"): v for k, v in headers.items()}
        with closing(HTTPConnection(*address(server), timeout=30)) as connection:
            path = url.removeprefix(server.env["ACTIONS_RESULTS_URL"][:-1])
            connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
            response = connection.getresponse()
            content = response.read()
        return response.status, json.loads(content) if content.startswith(b"{") else content

    return send


def download_url(send, name):
    return send("POST", f"{ARTIFACTS}/GetSignedArtifactURL", {"name": name})[1]["signed_url"]


def test_it_listens_on_loopback_and_wants_the_token(server, send):
    assert address(server)[0] == "127.0.0.1"
    assert send("POST", f"{ARTIFACTS}/ListArtifacts", {}) == (200, {"artifacts": []})
    for authorization in ("", f"Bearer {server.token[:-1]}", "Bearer é"):
        assert send("POST", f"{ARTIFACTS}/ListArtifacts", {}, Authorization=authorization)[0] == 401


def test_a_signature_opens_one_blob(send, job):
    for name in "ab":
        job.artifacts.save(name, [name.encode()])
    (a, signature), (b, _) = (download_url(send, name).split("?") for name in "ab")
    assert send("GET", f"{a}?{signature}", Authorization="") == (200, b"a")
    assert [send("GET", url)[0] for url in (a, f"{b}?{signature}")] == [401, 401]
    assert send("PUT", f"{a}?{signature}", b"x")[0] == 404


def test_ranges(send, job):
    job.artifacts.save("x", [b"0123456789"])
    url = download_url(send, "x")
    assert send("HEAD", url) == (200, b"")
    assert send("GET", url, Range="bytes=7-") == (206, b"789")
    assert send("GET", url, x_ms_range="bytes=2-4") == (206, b"234")
    assert send("GET", url, Range="bytes=8-99") == (206, b"89")
    assert send("GET", url, Range="bytes=10-")[0] == 416


@pytest.mark.parametrize(
    "body",
    [b"", b"[]", b"[" * 100_000, {"name": 1}, {"name": ".."}, {"name": "\ud800"}, {"name": "x", "expiresAt": "?"}],
)
def test_a_malformed_request(send, body):
    status, answer = send("POST", f"{ARTIFACTS}/CreateArtifact", body)
    assert (status, answer["code"]) == (400, "invalid_argument")


def test_a_body_over_the_limit_is_refused_unread(send):
    status, answer = send("POST", f"{ARTIFACTS}/CreateArtifact", Content_Length=str(1 << 40))
    assert (status, answer["msg"]) == (413, "the body is over the limit of 1,048,576 bytes")


@pytest.mark.parametrize(
    ("blocks", "claims", "status"),
    [("ab", {}, 200), ("ac", {}, 400), ("ab", {"size": "3"}, 400), ("ab", {"hash": "sha256:0"}, 400)],
)
def test_blocks_become_an_artifact_only_if_all_is_as_stated(send, job, blocks, claims, status):
    url = send("POST", f"{ARTIFACTS}/CreateArtifact", {"name": "x"})[1]["signed_upload_url"]
    for block in "ba":
        send("PUT", f"{url}&comp=block&blockid={block}", block)
    send("PUT", f"{url}&comp=blocklist", "".join(f"<Latest>{block}</Latest>" for block in blocks))
    assert send("POST", f"{ARTIFACTS}/FinalizeArtifact", {"name": "x", "size": "2", **claims})[0] == status
    stored = [send("GET", download_url(send, each.name))[1] for each in job.artifacts.of_this_run()]
    assert stored == ([b"ab"] if status == 200 else [])


def test_a_cache_with_a_gap_is_not_saved(send):
    url = f"{CACHES}/{send('POST', CACHES, {'key': 'k', 'version': 'v'})[1]['cacheId']}"
    for offset in (0, 5):
        send("PATCH", url, b"x", Content_Range=f"bytes {offset}-{offset}/*")
    assert send("POST", url, {"size": 2})[0] == 400
    assert send("GET", "/_apis/artifactcache/cache?keys=k&version=v")[0] == 204


def test_a_container_takes_no_unsafe_path_and_no_gzip_that_is_larger_than_stated(send, job):
    artifacts = f"/_apis/pipelines/workflows/{job.run_id}/artifacts"
    url = send("POST", artifacts, {"Name": "x"})[1]["fileContainerResourceUrl"]
    assert send("PUT", f"{url}?itemPath=x/../../f")[1]["msg"].endswith("unsafe path '../../f'")
    send("PUT", f"{url}?itemPath=x/f", gzip.compress(bytes(1 << 24)), Content_Encoding="gzip", x_tfs_filelength="9")
    assert send("PATCH", f"{artifacts}?artifactName=x", {})[0] == 400
    assert job.artifacts.of_this_run() == []


def test_closing_does_not_wait_for_a_client(server, send):
    with socket.create_connection(address(server)) as stalled:
        stalled.sendall(b"POST / HTTP/1.1\r\n")
        send("GET", "/")
        server.close()
    assert [thread for thread in threading.enumerate() if thread.name == "toolkit"] == []
