import datetime
import ipaddress
import signal
import socket
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from project import is_running
from serving import serving  # noqa: F401

from bringup.cli.options.server_flags import strict_isolation
from bringup.config.reader import load_settings
from bringup.errors import BringupError
from bringup.isolation.sandbox import probe
from bringup.server.http.endpoint import Endpoint
from bringup.server.settings import read_settings

# ruff: noqa: F811


def test_the_admin_token_is_private_kept_and_made_anew_when_revoked(project, serving):
    serving.start()
    file = project.home / "token"
    token = file.read_text().strip()
    assert file.stat().st_mode & 0o777 == 0o600
    assert serving.url in serving.output and str(file) in serving.output and token not in serving.output
    assert "already running" in project.bringup("serve", "--listen", "127.0.0.1:0", "--isolation", "none").stderr

    me = serving.restart().client(token=token).get("/api/me").json()
    assert (me["role"], file.read_text().strip()) == ("admin", token)
    serving.api("DELETE", f"tokens/{me['id']}")
    serving.restart()
    assert serving.client(token=token).get("/api/me").status_code == 401
    assert serving.client(token=file.read_text().strip()).get("/api/me").json()["role"] == "admin"


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_with_a_job_running_and_a_request_open(project, serving, how):
    project.workflow("""
        on: workflow_dispatch
        jobs: {a: {runs-on: any, steps: [{run: 'echo $$ > "$SCRATCH/pid"; sleep 600'}]}}
    """)
    serving.start().add_repo()
    serving.dispatch()
    pid = project.await_file("pid")
    with socket.create_connection(("127.0.0.1", int(serving.url.rpartition(":")[2]))) as unfinished:
        unfinished.sendall(b"POST /login HTTP/1.1\r\nHost: lab\r\nContent-Length: 9\r\n")
        unfinished.sendall(b"Content-Type: application/x-www-form-urlencoded\r\n\r\n")
        serving.api("GET", "version")
        assert serving.stop(how) == 0
    assert not is_running(pid) and not (project.home / "server.json").exists()


def test_it_speaks_tls(project, serving):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=lab")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = draft.add_extension(names, False).sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (both := project.folder / "both.pem").write_bytes(certificate + key.private_bytes(*form))
    serving.verify = ssl.create_default_context(cadata=certificate.decode())

    answer = serving.start("--tls-cert", both, "--tls-key", both).browser("viewer").get("/api/me")
    assert serving.url.startswith("https://") and answer.json()["name"] == "viewer"


@pytest.mark.parametrize(("proxies", "address"), [("[]", "127.0.0.1"), ('["127.0.0.1"]', "192.0.2.7")])
def test_only_a_proxy_is_believed_about_the_callers_address(project, serving, proxies, address):
    project.configure(f"[server]\nproxies = {proxies}")
    serving.start().client("admin").put("/api/drain", headers={"X-Forwarded-For": "192.0.2.7"})
    assert serving.api("GET", "audit")[0]["address"] == address


def test_beyond_loopback_it_needs_tls_a_proxy_or_leave(project, home):
    def check(listen, settings="", plain_http=False):  # which opens no socket
        project.configure(f"[server]\n{settings}")
        Endpoint(listen, None, None).check(read_settings(load_settings(home)), plain_http=plain_http)

    url, proxies = 'url = "https://ci.example.com"\n', 'proxies = ["192.0.2.0/24"]\n'
    check("localhost:1")
    check("[::1]:1")
    check("0.0.0.0:1", url + proxies)
    check("0.0.0.0:1", plain_http=True)
    for listen, settings in [("0.0.0.0:1", ""), ("[::]:1", url), ("192.0.2.1:1", proxies)]:
        with pytest.raises(BringupError, match=r"unencrypted.*--tls-cert"):
            check(listen, settings)
    with pytest.raises(BringupError, match=r"config\.toml:2: 'proxies' cannot have '\*'"):
        check("localhost:1", 'proxies = ["*"]')


def test_what_it_cannot_listen_with_is_explained():
    for arguments, message in [
        (("8470", None, None), "write HOST:PORT"),
        (("127.0.0.1:70000", None, None), "write HOST:PORT"),
        (("127.0.0.1:0", __file__, None), "go together"),
        (("127.0.0.1:0", __file__, __file__), "not a certificate"),
        (("127.0.0.1:0", "missing", "missing"), "cannot read missing"),
    ]:
        with pytest.raises(BringupError, match=message):
            Endpoint(*arguments)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(BringupError, match="another program"):
        Endpoint(f"127.0.0.1:{taken.getsockname()[1]}", None, None).open()


def test_it_never_falls_back_to_no_isolation(home, monkeypatch):
    class Hindered:
        obstacle, remedy = "user namespaces are off", "turn them on"

    monkeypatch.setattr(probe, "probe_sandbox", lambda *_, **__: Hindered)
    with pytest.raises(BringupError, match=r"user namespaces are off; turn them on.*--isolation none"):
        strict_isolation("auto", home)


def test_without_its_libraries_it_says_how_to_get_them(project):
    project.write({"absent/uvicorn.py": "raise ModuleNotFoundError(name='uvicorn')"})
    outcome = project.bringup("serve", PYTHONPATH=str(project.root / "absent"))
    assert outcome.code == 2 and "-m pip install '.[server]'" in outcome.stderr
