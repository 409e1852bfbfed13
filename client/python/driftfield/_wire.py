"""The API's message classes, and arrays to and from them."""

from importlib import resources
from typing import Any, TypeAlias

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from numpy.typing import NDArray

from ._bulk_fields import parse_with_views

Array: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]
Message: TypeAlias = Any  # The classes are generated at run time.

BATCH_BYTES = 1 << 20
MAX_REPLY_BYTES = 128 << 20

# A packed field has the wire form of `bytes`. Declared as such, it is transferred with one copy,
# instead of one Python object per number.
_BULK_FIELDS = {
    ("Matrix", "values"),
    ("EvaluateDriftResponse", "inside"),
    ("PathBatch", "inside"),
    ("ComputeLandscapeResponse", "inside"),
}

# The methods whose replies are mostly such fields.
_BULK_METHODS = {"EvaluateDrift", "PredictObservations", "SimulatePaths", "SmoothStates"}


def _load_service() -> Any:
    descriptors = resources.files(__package__).joinpath("api.binpb").read_bytes()
    pool = descriptor_pool.DescriptorPool()  # Private: avoids conflicts with users' stubs.
    for file in descriptor_pb2.FileDescriptorSet.FromString(descriptors).file:
        for message in file.message_type:
            for field in message.field:
                if (message.name, field.name) in _BULK_FIELDS:
                    field.type, field.label = field.TYPE_BYTES, field.LABEL_OPTIONAL
        pool.Add(file)
    return pool.FindServiceByName("driftfield.v1.DriftService")


SERVICE = _load_service()


def make_request(method: str, /, **fields: Any) -> Message:
    """A request of `method`. A dict stands for a nested message, and None leaves a field unset."""
    return message_factory.GetMessageClass(SERVICE.methods_by_name[method].input_type)(**fields)


def parse_reply(method: str, serialized: bytes) -> Message:
    descriptor = SERVICE.methods_by_name[method].output_type
    if method in _BULK_METHODS:
        return parse_with_views(descriptor, serialized)
    return message_factory.GetMessageClass(descriptor).FromString(serialized)


def serialize_request(request: Message | bytes) -> bytes:
    return request if isinstance(request, bytes) else bytes(request.SerializeToString())


def write_matrix(matrix: Message, rows: Array) -> None:
    matrix.rows, matrix.columns = rows.shape
    matrix.values = rows.astype("<f8", copy=False).tobytes()


def view_matrix(matrix: Message) -> Array:
    """Returns a read-only array that aliases the message."""
    return np.frombuffer(matrix.values, "<f8").reshape(matrix.rows, matrix.columns)


def view_flags(flags: bytes) -> Flags:
    return np.frombuffer(flags, np.bool_)


def compute_rows_per_batch(columns: int) -> int:
    return max(1, BATCH_BYTES // 8 // max(1, columns))
