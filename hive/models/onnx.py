"""Writes a small ONNX model, by the field numbers of onnx.proto.

The `onnx` package would do it, but takes longer to import than an encoder takes to open.
"""

from typing import Any

import numpy as np

CONTRIB = "com.microsoft"  # ONNX Runtime's own operators
IR_VERSION, OPSETS = 8, {"": 13, CONTRIB: 1}
TYPES = {"float32": 1, "uint8": 2, "int8": 3}
INT, INTS = 2, 7  # types of attribute

Field = tuple[int, int | str | bytes]


def node(kind: str, inputs: list[str], output: str, domain: str = "", **attributes: int | list[int]) -> bytes:
    named = [(5, _attribute(name, value)) for name, value in attributes.items()]
    return _message(*((1, name) for name in inputs), (2, output), (4, kind), *named, (7, domain))


def model(nodes: list[bytes], inputs: dict[str, str], constants: dict[str, Any], output: str) -> bytes:
    """`inputs` gives the type of each, whose shape is left open."""
    graph = _message(
        *((1, one) for one in nodes),
        (2, "hive"),
        *((5, _tensor(name, np.asarray(value))) for name, value in constants.items()),
        *((11, _input(name, kind)) for name, kind in inputs.items()),
        (12, _message((1, output))),
    )
    opsets = [(8, _message((1, domain), (2, version))) for domain, version in OPSETS.items()]
    return _message((1, IR_VERSION), (7, graph), *opsets)


def _attribute(name: str, value: int | list[int]) -> bytes:
    if isinstance(value, int):
        return _message((1, name), (3, value), (20, INT))
    return _message((1, name), *((8, one) for one in value), (20, INTS))


def _tensor(name: str, value: Any) -> bytes:
    shape = [(1, size) for size in value.shape]
    return _message(*shape, (2, TYPES[value.dtype.name]), (8, name), (9, value.tobytes()))


def _input(name: str, kind: str) -> bytes:
    tensor_type = _message((1, TYPES[kind]))
    return _message((1, name), (2, _message((1, tensor_type))))


def _message(*fields: Field) -> bytes:
    """Protocol Buffers' encoding, of whole numbers from 0 up, texts, and bytes such as inner messages."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_varint(number << 3), _varint(value)]
        else:
            data = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | 2), _varint(len(data)), data]
    return b"".join(parts)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
