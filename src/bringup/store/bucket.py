"""Read and write objects in an S3-compatible store. This is loaded only when a blob is in one, or is to go there."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, Any, BinaryIO

from bringup.config.blobs import BucketConfig
from bringup.errors import BringupError, missing_extra

try:
    import boto3
    import botocore.session
    from boto3.s3.transfer import TransferConfig
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
except ModuleNotFoundError as error:
    raise missing_extra("[blobs]", error.name, "s3") from None

if TYPE_CHECKING:
    from botocore.response import StreamingBody
    from types_boto3_s3 import S3Client

_PART_BYTES = 16 << 20  # S3 takes 10,000 parts, so a blob can have 156 GiB
_PARTS_AT_ONCE = 4
_ATTEMPTS = 3


class StoredObject:
    """This reads and writes an object in a bucket. It raises BringupError if the store is unreachable, or refuses."""

    def __init__(self, place: BucketConfig) -> None:
        self._place = place
        self._name: dict[str, Any] = {"Bucket": place.bucket, "Key": place.key}
        with self._explained():
            self._client = _client(place.endpoint, place.region)

    def write(self, chunks: Iterable[bytes]) -> int:
        """Upload the object and return its size."""
        transfer = TransferConfig(_PART_BYTES, _PARTS_AT_ONCE, _PART_BYTES, preferred_transfer_client="classic")
        transfer.max_in_memory_upload_chunks = _PARTS_AT_ONCE
        source = _Chunks(chunks)
        with self._explained():
            self._client.upload_fileobj(io.BufferedReader(source), Config=transfer, **self._name)
        return source.size

    def size(self) -> int | None:
        """Return the object's size, or None if there is no such object."""
        with self._explained():
            try:
                return self._client.head_object(**self._name)["ContentLength"]
            except ClientError as error:
                if error.response["Error"]["Code"] != "404":
                    raise
            self._client.head_bucket(Bucket=self._place.bucket)  # a wrong address must not pass for lost data
            return None

    def open(self, size: int) -> BinaryIO:
        """Open the object as a file that can seek."""
        return io.BufferedReader(_Reader(self, size))

    def read_from(self, offset: int) -> StreamingBody:
        """Start a download at that offset."""
        with self._explained():
            return self._client.get_object(Range=f"bytes={offset}-", **self._name)["Body"]

    def delete(self) -> None:
        """Delete the object, and the parts that a killed upload has left."""
        with self._explained():
            with suppress(ClientError):  # the credentials need not allow it
                begun = self._client.list_multipart_uploads(Bucket=self._place.bucket, Prefix=self._place.key)
                for upload in begun.get("Uploads", ()):
                    self._client.abort_multipart_upload(UploadId=upload["UploadId"], **self._name)
            with suppress(self._client.exceptions.NoSuchBucket):
                self._client.delete_object(**self._name)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        cause = f"cannot use the bucket {self._place.bucket}"
        try:
            yield
        except NoCredentialsError:
            remedy = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for bringup, or write ~/.aws/credentials"
            raise BringupError(f"{cause}: there are no credentials", remedy) from None
        except ClientError as error:  # whose message may quote the credentials
            remedy = "check [blobs] in config.toml, that the bucket exists, and what the credentials allow"
            raise BringupError(f"{cause}: the store answers {error.response['Error'].get('Code')}", remedy) from None
        except BotoCoreError as error:
            raise BringupError(f"{cause}: {error}", "check [blobs] in config.toml, and the network") from None


def new_session() -> botocore.session.Session:
    """Return a session that asks a cloud's metadata service for credentials only if it is told to."""
    session = botocore.session.Session()
    if os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() != "false":
        session.get_component("credential_provider").remove("iam-role")
    return session


@cache
def _client(endpoint: str, region: str) -> S3Client:
    config = Config(
        connect_timeout=10,
        defaults_mode="legacy",  # type: ignore[arg-type]  # "auto" would ask the metadata service
        max_pool_connections=64,
        retries={"mode": "standard", "total_max_attempts": _ATTEMPTS},
    )
    session = boto3.Session(botocore_session=new_session())
    return session.client("s3", endpoint_url=endpoint or None, region_name=region or None, config=config)


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self.size = 0
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        self.size += count
        return count


class _Reader(io.RawIOBase):
    """One request serves for as long as the reading goes straight on. A broken one is taken up where it broke."""

    def __init__(self, stored: StoredObject, size: int) -> None:
        self._stored = stored
        self._size = size
        self._position = 0
        self._body: StreamingBody | None = None

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError("cannot seek to before the start")
        if position != self._position:
            self._close_body()
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        for _ in range(_ATTEMPTS):
            self._body = self._body or self._stored.read_from(self._position)
            with suppress(BotoCoreError):
                if data := self._body.read(len(buffer)):
                    buffer[: len(data)] = data
                    self._position += len(data)
                    return len(data)
            self._close_body()
        raise BringupError("the connection to the store of blobs keeps breaking", "check the network")

    def close(self) -> None:
        self._close_body()
        super().close()

    def _close_body(self) -> None:
        if self._body:
            self._body.close()
        self._body = None
