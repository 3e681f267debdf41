"""Send on a request that a job has made, and leave redirects and error statuses for the job to handle."""

from __future__ import annotations

from http.client import HTTPResponse
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request


def open_without_redirects(request: Request, timeout_seconds: float) -> HTTPResponse:
    """Send a request through the machine's proxy, and return the response whatever its status."""
    opener = OpenerDirector()
    for handler in ProxyHandler(), HTTPHandler(), HTTPSHandler():
        opener.add_handler(handler)
    response: HTTPResponse = opener.open(request, timeout=timeout_seconds)
    return response
