"""The gRPC channel, with authentication, deadlines and retries."""

import ipaddress
import os
import queue
import re
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import grpc

from . import _wire, errors
from ._private_server import PrivateServer
from ._wire import Message

T = TypeVar("T")

_MAX_IN_FLIGHT_MESSAGES = 4  # Keeps the server busy while the client serializes.

_ERRORS: dict[grpc.StatusCode, type[errors.Error]] = {
    grpc.StatusCode.INVALID_ARGUMENT: errors.InvalidArgument,
    grpc.StatusCode.FAILED_PRECONDITION: errors.FailedPrecondition,
    grpc.StatusCode.NOT_FOUND: errors.NotFound,
    grpc.StatusCode.ALREADY_EXISTS: errors.AlreadyExists,
    grpc.StatusCode.RESOURCE_EXHAUSTED: errors.LimitExceeded,
    grpc.StatusCode.CANCELLED: errors.Cancelled,
    grpc.StatusCode.DEADLINE_EXCEEDED: errors.DeadlineExceeded,
    grpc.StatusCode.UNAUTHENTICATED: errors.Unauthenticated,
    grpc.StatusCode.PERMISSION_DENIED: errors.PermissionDenied,
    grpc.StatusCode.DATA_LOSS: errors.DataLoss,
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `Client`, which describes them."""

    token: str | None = field(default=None, repr=False)
    ca_file: str | os.PathLike[str] | None = None
    certificate_file: str | os.PathLike[str] | None = None
    key_file: str | os.PathLike[str] | None = None
    tls: bool = False
    plaintext: bool = False
    timeout: float = 600
    long_timeout: float = 86400
    retry_time: float = 10


def rewrite_parameters(message: str) -> str:
    """Writes each `name=value` in a message of the core as a keyword argument."""
    message = re.sub(r"`(covariates|scan|season|start_time|trend)`", r"\1=", message)
    return re.sub(r"`(\w+)=(\w+)`", r'\1="\2"', message)


def _is_local_address(address: str) -> bool:
    host = address.rsplit(":", 1)[0].strip("[]")
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost" or address.startswith("unix:")


def uses_tls(address: str, options: Options) -> bool:
    tls_requested = bool(options.tls or options.ca_file or options.certificate_file)
    if tls_requested and options.plaintext:
        raise errors.InvalidArgument("plaintext cannot be combined with TLS settings")
    return tls_requested or not (options.plaintext or _is_local_address(address))


def _open_channel(address: str, options: Options) -> grpc.Channel:
    if bool(options.certificate_file) != bool(options.key_file):
        raise errors.InvalidArgument("certificate_file and key_file must be given together")
    arguments = [
        ("grpc.max_receive_message_length", _wire.MAX_REPLY_BYTES),
        ("grpc.keepalive_time_ms", 60_000),
        ("grpc.http2.max_pings_without_data", 0),  # A long fit sends no data.
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 500),
        ("grpc.enable_retries", 0),  # They would keep a copy of each request.
        # Otherwise `http_proxy` would carry a loopback call, and its token, off this machine.
        ("grpc.enable_http_proxy", int(not _is_local_address(address))),
    ]
    if not uses_tls(address, options):
        return grpc.insecure_channel(address, arguments)
    files = options.ca_file, options.key_file, options.certificate_file
    pems = [Path(file).read_bytes() if file else None for file in files]
    return grpc.secure_channel(address, grpc.ssl_channel_credentials(*pems), arguments)


class Connection:
    """Only `call` and `retry` translate gRPC errors. Run the other methods inside `retry`."""

    def __init__(self, server: str | PrivateServer, options: Options) -> None:
        self._server = server  # Keeps a private server alive.
        self.address = server if isinstance(server, str) else server.address
        self._options = options
        self._token = token = options.token or os.environ.get("DRIFT_TOKEN", "")
        if not (token.isascii() and token.isprintable()):
            raise errors.InvalidArgument(
                "the token holds a line break or another character that is not printable ASCII"
            )
        self._metadata = [("authorization", f"Bearer {token}")] if token else None
        # By process ID: a forked child cannot use its parent's channel.
        self._channels = {os.getpid(): _open_channel(self.address, options)}
        self._stubs: dict[tuple[int, str], Any] = {}

    def close(self) -> None:
        if channel := self._channels.get(os.getpid()):
            channel.close()
        if isinstance(self._server, PrivateServer):
            self._server.stop()

    def get_command_settings(self) -> tuple[list[str], dict[str, str]]:
        """The flags and the environment variables that connect `drift` to the same server."""
        options = self._options
        files = {"ca": options.ca_file, "cert": options.certificate_file, "key": options.key_file}
        flags = [f"--tls-{name}={os.fspath(path)}" for name, path in files.items() if path]
        flags.append("--tls" if uses_tls(self.address, options) else "--plaintext")
        return flags, {"DRIFT_SERVER": self.address, "DRIFT_TOKEN": self._token}

    def retry(self, attempt: Callable[[], T], *, retryable: bool = True) -> T:
        """Repeats `attempt` while the server is unavailable.

        If not `retryable`, it runs once, after a read-only call has reached the server.
        """
        if not retryable:
            self.call("ListModels", page_size=1)
        retry_deadline, backoff = None, 0.02
        while True:
            try:
                return attempt()
            except grpc.RpcError as failure:
                code, message = failure.code(), failure.details()
                # The exception is the call, and its traceback refers to it. If that cycle lasts
                # until exit, its finalizer can wait forever for the lock of a killed daemon thread.
                failure.__traceback__ = None
            if code != grpc.StatusCode.UNAVAILABLE:
                raise _ERRORS.get(code, errors.Error)(rewrite_parameters(message or ""))
            retry_deadline = retry_deadline or time.monotonic() + self._options.retry_time
            if not retryable or time.monotonic() >= retry_deadline:
                tls = "with" if uses_tls(self.address, self._options) else "without"
                raise errors.Unavailable(
                    f"the server at {self.address} ({tls} TLS) is unavailable: {message}"
                )
            time.sleep(backoff)
            backoff = min(2 * backoff, 0.5)

    def call(self, method: str, *, retryable: bool = True, **fields: Any) -> Message:
        request = _wire.make_request(method, **fields)
        return self.retry(lambda: self.call_unary(method, request), retryable=retryable)

    def call_unary(self, method: str, request: Message) -> Message:
        stub = self._get_stub(method, "unary_unary")
        return stub(request, timeout=self._options.timeout, metadata=self._metadata)

    def call_unary_pipelined(
        self, method: str, requests: Iterable[Message]
    ) -> Generator[Message, None, None]:
        """Yields the replies to concurrent calls, in request order."""
        start = self._get_stub(method, "unary_unary").future
        calls: deque[Any] = deque()
        try:
            for request in requests:
                calls.append(start(request, timeout=self._options.timeout, metadata=self._metadata))
                if len(calls) == _MAX_IN_FLIGHT_MESSAGES:
                    yield calls.popleft().result()
            while calls:
                yield calls.popleft().result()
        finally:
            for call in calls:
                call.cancel()

    def call_server_stream(self, method: str, request: Message) -> Generator[Message, None, None]:
        stub = self._get_stub(method, "unary_stream")
        call = stub(request, timeout=self._options.long_timeout, metadata=self._metadata)
        try:
            yield from call
        finally:
            call.cancel()

    def call_bidi_stream(
        self, method: str, requests: Generator[Message, None, None]
    ) -> Generator[Message, None, None]:
        """Streams `requests`, and then yields the replies.

        gRPC would run `requests`, and so the user's code, on a thread of its own and swallow its
        exceptions. So the calling thread produces them into a queue. On an exception the call is
        cancelled, not half-closed, so that the server cannot accept a truncated stream.
        """
        request_queue: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        free_slots: queue.SimpleQueue[None] = queue.SimpleQueue()
        for _ in range(_MAX_IN_FLIGHT_MESSAGES):
            free_slots.put(None)

        def iterate_requests() -> Generator[Message, None, None]:
            while (request := request_queue.get()) is not None:
                yield request
                free_slots.put(None)

        stub = self._get_stub(method, "stream_stream")
        call = stub(iterate_requests(), timeout=self._options.long_timeout, metadata=self._metadata)
        call.add_done_callback(lambda _: free_slots.put(None))
        try:
            with closing(requests):
                for request in requests:
                    free_slots.get()
                    if call.done():
                        break
                    request_queue.put(request)
            request_queue.put(None)
            yield from call
        finally:
            call.cancel()
            request_queue.put(None)

    def _get_stub(self, method: str, kind: str) -> Any:
        pid = os.getpid()
        if pid not in self._channels:
            self._channels[pid] = _open_channel(self.address, self._options)
        if (pid, method) not in self._stubs:
            self._stubs[pid, method] = getattr(self._channels[pid], kind)(
                f"/{_wire.SERVICE.full_name}/{method}",
                request_serializer=_wire.serialize_request,
                response_deserializer=partial(_wire.parse_reply, method),
            )
        return self._stubs[pid, method]
