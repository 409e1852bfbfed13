"""The ExportModel and ImportModel calls."""

import os
import secrets
import uuid
from collections.abc import Callable, Generator
from pathlib import Path
from typing import BinaryIO

from . import _wire
from ._connection import Connection
from ._wire import Message


def download_model(connection: Connection, name: str) -> bytes:
    request = _wire.make_request("ExportModel", name=name)
    return connection.retry(
        lambda: b"".join(
            reply.chunk for reply in connection.call_server_stream("ExportModel", request)
        )
    )


def upload_model(
    connection: Connection,
    id: str,
    open_file: Callable[[], BinaryIO],
    *,
    replace: bool = False,
    retryable: bool = True,
) -> Message:
    """Returns the Model message."""
    header = {"model_id": id, "replace": replace, "request_id": uuid.uuid4().hex}

    def generate_requests() -> Generator[Message, None, None]:
        with open_file() as file:
            yield _wire.make_request("ImportModel", header=header)
            while chunk := file.read(_wire.BATCH_BYTES):
                yield _wire.make_request("ImportModel", chunk=chunk)

    (reply,) = connection.retry(
        lambda: list(connection.call_bidi_stream("ImportModel", generate_requests())),
        retryable=retryable,
    )
    return reply


def write_private_file(path: str | os.PathLike[str], contents: bytes) -> None:
    """Replaces `path` atomically. The mode is 0600, less any bits that an existing file lacks."""
    mode = 0o600 & os.stat(path).st_mode if os.path.exists(path) else 0o600
    partial = Path(f"{os.fspath(path)}.{secrets.token_hex(4)}.part")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(contents)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
