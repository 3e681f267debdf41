import asyncio
import ssl
import subprocess
import threading
from contextlib import closing, contextmanager, suppress

import pytest

from bringup.config.home import Home
from bringup.server.fleet.temporal.address import TemporalUnreachable
from bringup.server.fleet.temporal.cluster import Cluster
from bringup.server.fleet.temporal.dev_server import DevServer


@contextmanager
def behind_tls(path, pem):
    """A port that leads to the single binary, for clients that have that certificate."""
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem["ca"])
    tls.load_cert_chain(pem["cert"], pem["key"])
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.set_alpn_protocols(["h2"])

    async def copy(reader, writer):
        with closing(writer):
            while piece := await reader.read(2**16):
                writer.write(piece)

    async def carry(near_reader, near_writer):
        with closing(near_writer), suppress(OSError, EOFError):
            reader, writer = await asyncio.open_unix_connection(path)
            writer.write(b"CONNECT temporal HTTP/1.1\r\n\r\n")
            await reader.readuntil(b"\r\n\r\n")
            await asyncio.gather(copy(near_reader, writer), copy(reader, near_writer))

    with asyncio.Runner() as runner:
        server, ended = runner.run(asyncio.start_server(carry, "127.0.0.1", 0, ssl=tls)), threading.Event()
        (thread := threading.Thread(target=runner.run, args=[asyncio.to_thread(ended.wait)])).start()
        try:
            yield server.sockets[0].getsockname()[1]
        finally:
            ended.set()
            thread.join()
            server.close()


def certificates(folder):
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    leaf = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -CA ca -CAkey ca.key"
    script = f"{new} -subj /CN=lab -keyout ca.key -out ca && {new} -subj /CN=ci {leaf} -keyout key -out cert"
    subprocess.run(script, shell=True, cwd=folder, check=True, capture_output=True)
    return {name: str(folder / name) for name in ("ca", "cert", "key")}


def test_a_cluster_with_mutual_tls_and_an_agent_that_comes_by_https(fleet, tmp_path):
    pem, binary = certificates(tmp_path), DevServer(Home(str(tmp_path / ("long" * 30))))
    binary.start()
    with closing(binary), behind_tls(binary.address.socket, pem) as port:
        fleet.verify = ssl.create_default_context(cafile=pem["ca"])
        flags = [f"--temporal-{name}={path}" for name, path in pem.items()]
        fleet.start(f"--temporal=127.0.0.1:{port}/default", *flags, "--tls-cert", pem["cert"], "--tls-key", pem["key"])
        fleet.agent("a", SSL_CERT_FILE=pem["ca"])
        fleet.push_jobs("main: {runs-on: any, steps: [run: 'true']}")
        assert fleet.wait(fleet.dispatch())["result"] == "success"
    assert not (fleet.project.home / "temporal").exists()


def test_temporal_offers_a_job_to_its_own_agent_and_again_only_after_a_silence(fleet, home):
    async def taken(cluster, agent):
        while not (job := await cluster.next_job(agent, 10)):
            pass
        return job

    async def converse(address):
        while True:
            with suppress(TemporalUnreachable):
                cluster = await Cluster.connect(address, "lab")
                break
            await asyncio.sleep(0.1)
        worker, stranger = asyncio.create_task(cluster.run_worker()), asyncio.create_task(taken(cluster, "b"))
        assert [await cluster.start_job("job", "a", 2, 60) for _ in range(2)] == [True, False]
        assert await taken(cluster, "a") == "job"
        again = asyncio.create_task(taken(cluster, "a"))
        for _ in range(15):
            await cluster.heartbeat("job")
            await asyncio.sleep(0.2)
        assert not again.done()
        assert await again == "job"
        await cluster.complete_job("job")
        await asyncio.wait_for(cluster.await_end("job"), 30)
        assert not (stranger.done() or worker.done())
        worker.cancel()  # by itself: its shutdown can hang if asyncio.run cancels the SDK's tasks along with it
        await asyncio.wait([worker])

    (binary := DevServer(home)).start()
    with closing(binary):
        asyncio.run(converse(binary.address))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--fleet"], "conda install -c conda-forge temporalio-cli"),
        (["--temporal", "a b"], "is not the address of a Temporal cluster"),
        (["--temporal", "localhost", "--temporal-ca", "README"], "README is not in PEM"),
        (["--temporal", "localhost", "--temporal-key", "README"], "go together"),
    ],
)
def test_a_fleet_that_cannot_start_says_why(project, flags, message):
    outcome = project.bringup("serve", "--listen", "127.0.0.1:0", *flags, PATH="")
    assert outcome.code == 2 and message in outcome.stderr
