"""Serve style sheets and scripts. Their path changes with their contents, so a browser may cache them for ever."""

from hashlib import sha256
from pathlib import Path

from fastapi import APIRouter, Response

from bringup.errors import NotFound
from bringup.server.http.context import TheCaller

router = APIRouter()

_TYPES = {".css": "text/css", ".js": "text/javascript"}
_PATHS = sorted(path for path in Path(__file__).with_name("static").iterdir() if path.suffix in _TYPES)

FILES = {path.name: path.read_text("utf-8") for path in _PATHS}
VERSION = sha256("".join(FILES.values()).encode()).hexdigest()[:12]


@router.get("/static/{version}/{name}")
async def static_file(version: str, name: str, _: TheCaller) -> Response:
    """Serve a style sheet or a script."""
    if name not in FILES:
        raise NotFound("there is no such file")
    caching = {"Cache-Control": "private, max-age=31536000, immutable"} if version == VERSION else {}
    return Response(FILES[name], headers=caching, media_type=_TYPES[Path(name).suffix])
