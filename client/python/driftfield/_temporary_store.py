"""The store of the models that have no ID. It ends with this process."""

import os
import threading
import weakref
from itertools import count

from ._connection import Connection, Options
from ._private_server import PrivateServer


class TemporaryStore:
    def __init__(self) -> None:
        self.connection = Connection(PrivateServer(None, temporary=True), Options())
        self._id_counter = count(1)
        self._released_names: list[str] = []

    def allocate_id(self) -> str:
        """Also deletes the models whose objects were garbage-collected."""
        with _lock:
            while self._released_names:
                self.connection.call("DeleteModel", name=self._released_names.pop())
        return f"model-{next(self._id_counter)}"

    def delete_with(self, owner: object, name: str) -> None:
        # A finalizer may run inside gRPC, so it only records the name.
        weakref.finalize(owner, self._released_names.append, name)


_lock = threading.Lock()
_stores: dict[int, TemporaryStore] = {}  # By process ID: a forked child needs its own.


def get_temporary_store() -> TemporaryStore:
    with _lock:
        if os.getpid() not in _stores:
            _stores[os.getpid()] = TemporaryStore()
        return _stores[os.getpid()]
