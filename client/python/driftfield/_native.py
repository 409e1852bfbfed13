"""Calls libdriftfield_python.so. native/bridge.h describes the protocol."""

import ctypes
import json
import queue
import threading
from collections.abc import Generator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import errors

_Callback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)


@cache
def _load_entry_point() -> Any:
    function = ctypes.CDLL(str(Path(__file__).with_name("libdriftfield_python.so"))).driftfield_call
    function.argtypes, function.restype = [ctypes.c_char_p, _Callback], ctypes.c_char_p
    return function


def _encode_buffer(value: bytes | NDArray[Any]) -> list[int]:
    array = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else value
    assert array.flags.c_contiguous and array.flags.aligned
    return [array.ctypes.data, array.size]


_ENCODER = json.JSONEncoder(default=_encode_buffer, ensure_ascii=False, check_circular=False)


def _encode(message: Any) -> bytes:
    """`message` owns its bytes and arrays, and must outlive their use by C++."""
    return _ENCODER.encode(message).encode(errors="replace")


def _run(request: dict[str, Any], callback: Any) -> Any:
    reply = json.loads(_load_entry_point()(_encode(request), callback))
    if "error" in reply:
        raise getattr(errors, reply["kind"])(reply["error"])
    return reply["result"]


def call(operation: str, **arguments: Any) -> Any:
    """Runs an operation that sends no messages."""
    return _run({"operation": operation, **arguments}, _Callback())


def copy_buffer(buffer: list[int]) -> NDArray[np.float64]:
    address, count = buffer
    values = np.empty(count)
    ctypes.memmove(values.ctypes.data, address, values.nbytes)
    return values


def run(operation: str, **arguments: Any) -> Generator[dict[str, Any], Any, Any]:
    """Yields an operation's messages, takes each reply by `send`, and returns the result.

    The operation runs on another thread, which waits for each reply. So all Python code, the user's
    too, runs on the calling thread, where exceptions and Ctrl-C work. Closing cancels it.
    """
    events: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
    replies: queue.SimpleQueue[int | None] = queue.SimpleQueue()

    def forward_message(text: bytes) -> int | None:
        events.put(("message", text))
        if (address := replies.get()) is None:
            replies.put(None)  # Cancels any later message too.
        return address

    def run_operation() -> None:
        try:
            request = {"operation": operation, **arguments}
            events.put(("result", _run(request, _Callback(forward_message))))
        except Exception as error:
            events.put(("error", error))

    thread = threading.Thread(target=run_operation, daemon=True)
    thread.start()
    try:
        while (event := events.get())[0] == "message":
            reply = yield json.loads(event[1].decode())
            encoded_reply = ctypes.create_string_buffer(_encode(reply))
            replies.put(ctypes.addressof(encoded_reply))
    except BaseException:
        replies.put(None)
        raise
    finally:
        thread.join()  # Until then C++ may read the last reply's buffers.
    if event[0] == "error":
        raise event[1]
    return event[1]
