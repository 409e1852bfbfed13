"""Serializes and parses the large arrays of a message without protobuf's copies.

protobuf copies an array three times into a request and twice out of a reply. On the wire it is one
length-delimited record, which this module writes and finds by itself.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from google.protobuf import message_factory
from numpy.typing import NDArray

_VARINT, _FIXED_64, _LENGTH_DELIMITED = 0, 1, 2
_MIN_BULK_BYTES = 1 << 16  # A copy of less is faster than parsing in Python.


def _encode_varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def _decode_varint(buffer: memoryview, offset: int) -> tuple[int, int]:
    """Returns the value, and the offset after it."""
    value = shift = 0
    while True:
        byte = buffer[offset]
        value |= (byte & 0x7F) << shift
        offset, shift = offset + 1, shift + 7
        if byte < 0x80:
            return value, offset


def serialize_with_matrices(message: Any, matrices: Mapping[str, NDArray[np.float64]]) -> bytes:
    """`matrices` has the rows of Matrix fields by their paths, such as "tracks.states".

    Their values follow the message as further records, which a parser merges into it.
    """
    records: list[Any] = []
    for path, rows in matrices.items():
        parent, field_numbers = message, []
        for name in *path.split("."), "values":
            field_numbers.append(parent.DESCRIPTOR.fields_by_name[name].number)
            matrix, parent = parent, getattr(parent, name)
        matrix.rows, matrix.columns = rows.shape
        values, prefix = np.ascontiguousarray(rows, "<f8"), b""
        for number in reversed(field_numbers):
            tag = _encode_varint(number << 3 | _LENGTH_DELIMITED)
            prefix = tag + _encode_varint(len(prefix) + values.nbytes) + prefix
        records += prefix, values
    return b"".join([message.SerializeToString(), *records])


class _MessageView:
    """Reads like a message whose large fields are views of its serialized form."""

    def __init__(self, small_fields: Any, large_fields: dict[str, Any]) -> None:
        self._small_fields = small_fields
        vars(self).update(large_fields)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._small_fields, name)

    def HasField(self, name: str) -> bool:
        return name in vars(self) or bool(self._small_fields.HasField(name))


@cache
def _find_bulk_fields(descriptor: Any) -> dict[int, Any]:
    """By number: the singular fields that are bytes, or messages with such fields."""
    empty_message = message_factory.GetMessageClass(descriptor)()
    return {
        field.number: field
        for field in descriptor.fields
        if isinstance(value := getattr(empty_message, field.name), bytes)
        or (hasattr(value, "DESCRIPTOR") and _find_bulk_fields(field.message_type))
    }


def parse_with_views(descriptor: Any, serialized: bytes | memoryview) -> Any:
    """Parses a message of the server, in which no singular field has two records."""
    message_class = message_factory.GetMessageClass(descriptor)
    if len(serialized) < _MIN_BULK_BYTES:
        return message_class.FromString(bytes(serialized))
    buffer, bulk_fields = memoryview(serialized), _find_bulk_fields(descriptor)
    small_records, large_fields, end = [], {}, 0
    while end < len(buffer):
        start = end
        tag, offset = _decode_varint(buffer, start)
        if tag & 7 == _VARINT:
            end = _decode_varint(buffer, offset)[1]
        elif tag & 7 == _LENGTH_DELIMITED:
            length, offset = _decode_varint(buffer, offset)
            end = offset + length
        else:
            end = offset + (8 if tag & 7 == _FIXED_64 else 4)
        field, payload = bulk_fields.get(tag >> 3), buffer[offset:end]
        if field is None or len(payload) < _MIN_BULK_BYTES:
            small_records.append(buffer[start:end])
        elif field.message_type:
            large_fields[field.name] = parse_with_views(field.message_type, payload)
        else:
            large_fields[field.name] = payload
    return _MessageView(message_class.FromString(b"".join(small_records)), large_fields)
