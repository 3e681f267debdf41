"""Send responses as JSON or as CSV."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Annotated, Any, Literal

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from bringup.insight.export import as_csv
from bringup.server.http.api.downloads import SANDBOX_HEADERS
from bringup.server.http.api.models import raw_json_response

Format = Annotated[Literal["json", "csv"], Query(description="in CSV, text stays text in a spreadsheet")]
Count = Annotated[int | None, Query(ge=1, le=2**62, description="at most this many; by default all")]
Part = Annotated[str, Query(description="any part of a name")]
Name = Annotated[str, Query(min_length=1, description="its name, or a part that no other name has")]
Branch = Annotated[str, Query(description="by default, the default branch")]
Records = Iterable[Mapping[str, Any]]

ALSO_CSV: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {}}}}
_RECORDS_AT_ONCE = 500


def exported(form: str, name: str, answer: Any, table: Callable[[], tuple[Sequence[str], Records]]) -> Response:
    """Send `answer` as JSON, or as CSV the columns and records that `table` gives."""
    return streamed(form, name, *table()) if form == "csv" else raw_json_response(answer)


def streamed(form: str, name: str, columns: Sequence[str], records: Records) -> Response:
    """Stream a list that may be too long to hold."""
    if form == "json":
        return StreamingResponse(_json_pieces(records), media_type="application/json")
    headers = {**SANDBOX_HEADERS, "Content-Disposition": f"attachment; filename={name}.csv"}
    return StreamingResponse(_csv_pieces(columns, records), headers=headers, media_type="text/csv")


def _json_pieces(records: Records) -> Iterator[str]:
    yield "["
    for index, batch in enumerate(_batches(records)):
        if index:
            yield ","
        yield json.dumps(batch, separators=(",", ":"))[1:-1]
    yield "]"


def _csv_pieces(columns: Sequence[str], records: Records) -> Iterator[str]:
    header = as_csv(columns, ())
    yield header
    for batch in _batches(records):
        yield as_csv(columns, batch).removeprefix(header)


def _batches(records: Records) -> Iterator[list[Mapping[str, Any]]]:
    remaining = iter(records)
    while batch := list(islice(remaining, _RECORDS_AT_ONCE)):
        yield batch
