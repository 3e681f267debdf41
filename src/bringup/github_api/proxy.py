"""Pass a call on to the forge."""

from __future__ import annotations

import re
from http.client import HTTPException
from urllib.request import Request

from bringup.actions.api import ApiCall, ApiResponse
from bringup.actions.toolkit.opener import open_without_redirects
from bringup.git.urls import without_credentials
from bringup.github_api.request import MAX_RESPONSE_BYTES, ApiError

_SECONDS = 60
_PASSED_BACK = re.compile(
    r"content-(type|disposition)|etag|last-modified|link|location|retry-after|x-ratelimit-.*|x-github-(media-type|request-id)"
)


def forward(call: ApiCall, api_url: str, token: str) -> ApiResponse:
    """Forward a call with the token, if there is one.

    A redirect is the client's to follow, so the token goes nowhere else.
    """
    url = f"{api_url.removesuffix('/v3') if call.path == '/graphql' else api_url}{call.path}"
    headers = {"user-agent": "bringup", **call.headers, **({"authorization": f"token {token}"} if token else {})}
    if call.path == "/graphql":  # so that the forge reads the body as bringup has
        headers["content-type"] = "application/json"
    try:
        request = Request(f"{url}?{call.query}" if call.query else url, call.body or None, headers, method=call.method)
        with open_without_redirects(request, _SECONDS) as response:
            body = response.read(MAX_RESPONSE_BYTES + 1)
    except ValueError:  # whose message would quote the token
        raise ApiError(400, "the call or the forge's token holds a character that HTTP cannot carry") from None
    except (OSError, HTTPException) as error:
        reason = getattr(error, "reason", error)
        raise ApiError(502, f"bringup cannot reach {without_credentials(api_url)}: {reason}") from None
    if len(body) > MAX_RESPONSE_BYTES:
        raise ApiError(502, f"the forge's answer is over {MAX_RESPONSE_BYTES >> 20} MiB")
    if response.length:
        raise ApiError(502, "the forge's answer is cut short")
    kept = {name.lower(): value for name, value in response.headers.items() if _PASSED_BACK.fullmatch(name.lower())}
    if "link" in kept:  # GitHub's links name the repository by its number
        kept["link"] = re.sub(r"<[^?>]*", lambda _: f"<{call.api_url}{call.path}", kept["link"])
    if kept.get("location", "").startswith(f"{api_url}/"):
        kept["location"] = call.api_url + kept["location"].removeprefix(api_url)
    return ApiResponse(response.status, kept, body)
