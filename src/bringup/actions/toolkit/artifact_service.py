"""Serve artifacts by Twirp, for @actions/artifact 2 and later, which send and fetch each as one blob."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from datetime import datetime
from hashlib import sha256
from http import HTTPStatus
from urllib.parse import quote

from bringup.actions.archive.zips import file_name
from bringup.actions.services import Artifacts
from bringup.actions.toolkit.blob_service import BlobDownload, BlobService
from bringup.actions.toolkit.credentials import RuntimeToken
from bringup.actions.toolkit.messages import HttpError, HttpRequest, HttpResponse, Routes, json_response, timestamp
from bringup.actions.toolkit.uploads import PendingUploads
from bringup.errors import BringupError
from bringup.secrets.names import is_same_name
from bringup.store.artifacts import Artifact, name_taken
from bringup.units import DAY

_TWIRP = "/twirp/github.actions.results.api.v1.ArtifactService"
_ZIP = "application/zip"


class ArtifactService:
    """This serves the Twirp routes for artifacts."""

    def __init__(
        self, artifacts: Artifacts, blobs: BlobService, uploads: PendingUploads, credentials: RuntimeToken
    ) -> None:
        self._artifacts = artifacts
        self._blobs = blobs
        self._uploads = uploads
        self._credentials = credentials
        self.routes: Routes = {
            f"POST {_TWIRP}/CreateArtifact": self._begin,
            f"POST {_TWIRP}/FinalizeArtifact": self._finish,
            f"POST {_TWIRP}/ListArtifacts": self._list,
            f"POST {_TWIRP}/GetSignedArtifactURL": self._download_url,
            f"POST {_TWIRP}/DeleteArtifact": self._delete,
        }

    def _begin(self, request: HttpRequest) -> HttpResponse:
        fields = request.fields()
        if self._artifacts.named(name := fields.get("name", "")):
            raise name_taken(name)
        days, zipped = _days_until(fields.get("expires_at", "")), fields.get("mime_type", _ZIP) == _ZIP
        upload = self._uploads.begin(("artifact", name), retention_days=days, zipped=zipped)
        return json_response({"ok": True, "signed_upload_url": self._blobs.upload_url(upload)})

    def _finish(self, request: HttpRequest) -> HttpResponse:
        fields = request.fields()
        name, stated_digest = fields.get("name", ""), fields.get("hash", "")
        with self._uploads.finishing(("artifact", name)) as upload:
            upload.check_size(fields.get("size", 0))
            chunks = _checked(upload.read(upload.order), stated_digest)
            artifact = self._artifacts.save(name, chunks, zipped=upload.zipped, retention_days=upload.retention_days)
        return json_response({"ok": True, "artifact_id": str(artifact.id)})

    def _list(self, request: HttpRequest) -> HttpResponse:
        fields = request.fields()
        name, number = fields.get("name_filter", ""), fields.get("id_filter", 0)
        listed = [
            {
                "workflow_run_backend_id": self._credentials.run,
                "workflow_job_run_backend_id": self._credentials.job,
                "database_id": str(artifact.id),
                "name": name or artifact.name,
                "size": str(artifact.size),
                "created_at": timestamp(artifact.created),
                "digest": f"sha256:{artifact.digest}",
            }
            for artifact in self._artifacts.of_this_run()
            if (not name or is_same_name(artifact.name, name)) and number in (0, artifact.id)
        ]
        return json_response({"artifacts": listed})

    def _download_url(self, request: HttpRequest) -> HttpResponse:
        artifact = existing(self._artifacts, request.fields().get("name", ""))
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(file_name(artifact))}"}
        if artifact.zipped:
            headers["Content-Type"] = _ZIP
        download = BlobDownload(artifact.size, lambda: self._artifacts.open(artifact), headers)
        return json_response({"signed_url": self._blobs.download_url(f"artifact-{artifact.id}", download)})

    def _delete(self, request: HttpRequest) -> HttpResponse:
        artifact = existing(self._artifacts, request.fields().get("name", ""))
        self._artifacts.delete(artifact)
        return json_response({"ok": True, "artifact_id": str(artifact.id)})


def existing(artifacts: Artifacts, name: str) -> Artifact:
    """Return this run's artifact of that name, or raise a 404."""
    if artifact := artifacts.named(name):
        return artifact
    raise HttpError(HTTPStatus.NOT_FOUND, f"artifact not found for name: {name}")


def _checked(chunks: Iterable[bytes], stated_digest: str) -> Iterator[bytes]:
    digest = sha256()
    for chunk in chunks:
        digest.update(chunk)
        yield chunk
    if stated_digest not in ("", f"sha256:{digest.hexdigest()}"):
        raise BringupError("what was uploaded does not have the digest that was stated")


def _days_until(expiry: str) -> int:
    try:
        return max(1, round((datetime.fromisoformat(expiry).timestamp() - time.time()) / DAY)) if expiry else 0
    except (ValueError, OverflowError):
        raise BringupError(f"{expiry[:40]!r} is not a time") from None
