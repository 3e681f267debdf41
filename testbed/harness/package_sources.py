"""The hosts from which this machine's pip and apt install. Jobs reach them as the machine does."""

import base64
import functools
import re
import select
import socket
import subprocess
import sys
import urllib.request
from urllib.parse import unquote, urlsplit

PIP_DEFAULTS = "from pip._internal.models.index import PyPI; print(PyPI.url, f'https://{PyPI.file_storage_domain}')"


@functools.cache
def package_hosts():
    commands = (
        [sys.executable, "-c", PIP_DEFAULTS],
        [sys.executable, "-m", "pip", "config", "list"],
        ["sh", "-c", "apt-get update --print-uris"],
    )
    told = "".join(subprocess.run(command, capture_output=True, text=True).stdout for command in commands)
    return set(re.findall(r"https?://(?:[^/@\s]*@)?([\w.-]+)", told))


def proxied_hosts():
    """Those that the machine reaches through a proxy of its own."""
    has_proxy = "https" in urllib.request.getproxies()
    return {host for host in package_hosts() if has_proxy and not urllib.request.proxy_bypass(host)}


def direct_hosts():
    return sorted(package_hosts() - proxied_hosts())


def relay_to_proxy(client, target):
    """Ask the machine's proxy for the tunnel that the client has asked for, and pass the bytes both ways."""
    proxy = urlsplit(urllib.request.getproxies()["https"])
    request = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n"
    if proxy.username:
        login = unquote(f"{proxy.username}:{proxy.password or ''}")
        request += f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}\r\n"
    with socket.create_connection((proxy.hostname, proxy.port or 80)) as upstream:
        upstream.sendall(f"{request}\r\n".encode())
        peers = {client: upstream, upstream: client}
        while True:
            for source in select.select(peers, [], [])[0]:
                if not (block := source.recv(1 << 16)):
                    return
                peers[source].sendall(block)
