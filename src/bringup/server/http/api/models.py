"""Define what the requests and responses of all routes are built from."""

import json
from typing import Annotated, Any

from fastapi import Query, Response
from pydantic import BaseModel, ConfigDict, Field

from bringup.server.http.context import MAX_ID
from bringup.server.runs.queries import MAX_PAGE

_ONE_LINE = r"^[^\x00-\x1f]*$"

Line = Annotated[str, Field(max_length=1000, pattern=_ONE_LINE)]
Before = Annotated[int | None, Query(ge=1, le=MAX_ID, description="the last id of the page before")]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]


class RequestModel(BaseModel):
    """This is the body of a request. A misspelt field is refused, since `protected` must not be lost to a typo."""

    # With any limit on strings, pydantic also refuses those that are not valid Unicode.
    model_config = ConfigDict(extra="forbid", str_max_length=2**17, allow_inf_nan=False, use_attribute_docstrings=True)


class ResponseModel(BaseModel):
    """This is the body of a response."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class Error(ResponseModel):
    """This is the body of every error response."""

    error: str
    """The cause and the remedy, as one line."""
    cause: str
    remedy: str


def raw_json_response(value: Any, status: int = 200) -> Response:
    """Return a JSON response that is not checked against the route's model, which then only documents it.

    A model would refuse text that is not valid Unicode, as what jobs have written may be.
    """
    return Response(json.dumps(value, separators=(",", ":")), status, media_type="application/json")
