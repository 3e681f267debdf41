"""Read the job's description from the runner's diagnostic log, where its secrets are masked."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bringup.tuples import NamedTuple

_OWN_SECRETS = re.compile(r"(?i)system\..*|github_token|actions_(step|runner)_debug")  # which end with the job


class JobMessage(NamedTuple):
    """This is what GitHub has told the runner about a job. The defaults stand for one that cannot be read."""

    contexts: Mapping[str, Any] = {}
    text: str = ""  # its steps and its `env`, in the form of `text_of`
    env: Mapping[str, str] = {}  # the workflow's and the job's, with expressions as they are written
    job_id: str = ""
    cache_mode: str = ""
    has_container: bool = False
    why_secret: str | None = "its description could not be read, so it may have had secrets"


def read_job_message(lines: Sequence[str]) -> JobMessage:
    """Read the JSON that follows "Job message:". A secret such as a brace or a digit leaves none."""
    text = re.sub(r"(\\\\)|\\(?=\*)", r"\1", "\n".join(lines))  # a mask may have cut an escape in two
    decoder = json.JSONDecoder(object_hook=lambda fields: {name.lower(): value for name, value in fields.items()})
    try:
        return _read(decoder.raw_decode(text.lstrip())[0])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return JobMessage()


def _read(message: Mapping[str, Any]) -> JobMessage:
    variables = {name: variable.get("value") or "" for name, variable in message["variables"].items()}
    levels = [_template(level) for level in message.get("environmentvariables") or ()]
    env = {name: str(value) for level in levels if isinstance(level, dict) for name, value in level.items()}
    steps = [_step(step) for step in message["steps"]]
    return JobMessage(
        contexts={name: _context(value) for name, value in message["contextdata"].items()},
        text="\n".join(_words([levels, steps])),
        env=env,
        job_id=variables.get("system.github.job", ""),
        cache_mode=variables.get("actions_cache_mode", ""),
        has_container=bool(_template(message.get("jobcontainer"))),
        why_secret=_why_secret(message),
    )


def _why_secret(message: Mapping[str, Any]) -> str | None:
    for name, variable in message["variables"].items():
        if variable.get("issecret") and variable.get("value") and not _OWN_SECRETS.fullmatch(name):
            return f"it had the secret {name.upper()}"
    if any(endpoint.get("data", {}).get("generateidtokenurl") for endpoint in message["resources"]["endpoints"]):
        return "it could get credentials through OIDC"
    return None


def _step(step: Mapping[str, Any]) -> dict[str, Any]:
    reference = step.get("reference") or {}
    fields = {"with": _template(step.get("inputs")), "env": _template(step.get("environment"))}
    if reference.get("name") or reference.get("path"):
        fields["uses"] = "/".join(filter(None, [reference.get("name"), reference.get("path")]))
    return fields


def _template(token: Any) -> Any:
    """Return the plain value of one of the runner's TemplateTokens."""
    if not isinstance(token, dict):
        return token
    if "map" in token:
        return {str(_template(pair["key"])): _template(pair["value"]) for pair in token["map"]}
    if "seq" in token:
        return list(map(_template, token["seq"]))
    if "expr" in token:
        return f"${{{{ {token['expr']} }}}}"
    return next((token[key] for key in ("lit", "bool", "num") if key in token), "")


def _context(data: Any) -> Any:
    """Return the plain value of the runner's PipelineContextData."""
    if not isinstance(data, dict):
        return data
    if data.get("t") == 1:
        return list(map(_context, data.get("a") or ()))
    return {pair["k"]: _context(pair.get("v")) for pair in data.get("d") or ()}


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield key
            yield from _words(item)
    elif isinstance(value, list):
        for item in value:
            yield from _words(item)
    elif value is not None:
        yield str(value)
