"""A throw-away certificate authority, which only a scenario's jobs trust."""

import ssl
import subprocess
import threading
from pathlib import Path

TRUST_VARIABLES = (
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
)


class Authority:
    def __init__(self, folder: Path):
        self._folder = folder
        self._lock = threading.Lock()
        folder.mkdir()
        self.certificate, self._key = self._issue("testbed", "-addext", "keyUsage=critical,keyCertSign")
        self.bundle = folder / "bundle.crt"  # with those that the machine trusts, for its package sources
        self.bundle.write_bytes(
            Path(ssl.get_default_verify_paths().cafile).read_bytes() + self.certificate.read_bytes()
        )

    def context_for(self, host):
        signed = "-CA", self.certificate, "-CAkey", self._key
        extensions = "-addext", f"subjectAltName=DNS:{host}", "-addext", "basicConstraints=critical,CA:FALSE"
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with self._lock:
            context.load_cert_chain(*self._issue(host, *signed, *extensions))
        return context

    def _issue(self, name, *options):
        certificate, key = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        new_key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", key
        command = "openssl", "req", "-x509", "-days", "2", "-subj", f"/CN={name}", "-out", certificate
        subprocess.run([*command, *new_key, *options], check=True, capture_output=True)
        return certificate, key
