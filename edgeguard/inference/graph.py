"""The operators in an ONNX file, and its single numbers. onnxruntime does not show them.

The `onnx` package would load every weight a second time, and devices do not have it. This reads only the
fields that it needs, by their numbers in onnx.proto, and steps over the rest.
"""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple

_MODEL_GRAPH = 7
_GRAPH_NODE, _GRAPH_INITIALIZER = 1, 5
_NODE_INPUT, _NODE_OUTPUT, _NODE_OPERATOR, _NODE_ATTRIBUTE = 1, 2, 4, 5
_ATTRIBUTE_TENSOR = 5
_TENSOR_TYPE, _TENSOR_FLOATS, _TENSOR_INTEGERS, _TENSOR_NAME, _TENSOR_RAW = 2, 4, 5, 8, 9
# From ONNX's element types to the letters of `struct`.
_FORMATS = {1: "f", 2: "B", 3: "b", 4: "H", 5: "h", 10: "e"}
_SHORT_BYTES = 4096


class Node(NamedTuple):
    operator: str
    inputs: tuple[str, ...]


class Scalar(NamedTuple):
    value: float
    format: str


@dataclass(frozen=True)
class Graph:
    makers: Mapping[str, Node] = field(default_factory=dict)  # By the name of the tensor that each makes.
    scalars: Mapping[str, Scalar] = field(default_factory=dict)

    def has(self, *operators: str) -> bool:
        return {node.operator for node in self.makers.values()}.issuperset(operators)


def read_graph(path: Path) -> Graph:
    """Empty for a file that is not protobuf, such as onnxruntime's own format."""
    makers: dict[str, Node] = {}
    scalars: dict[str, Scalar] = {}
    with path.open("rb") as file:
        try:
            for graph in _message(file, range(path.stat().st_size)).get(_MODEL_GRAPH, ()):
                parts = _message(file, graph)
                for span in parts.get(_GRAPH_INITIALIZER, ()):
                    tensor = _message(file, span)
                    scalars |= _scalar(file, tensor, _texts(file, tensor, _TENSOR_NAME))
                for span in parts.get(_GRAPH_NODE, ()):
                    _add_node(file, _message(file, span), makers, scalars)
        except ValueError:
            return Graph()
    return Graph(makers, scalars)


_Message = dict[int, list[range]]


def _add_node(file: BinaryIO, node: _Message, makers: dict[str, Node], scalars: dict[str, Scalar]) -> None:
    operator, outputs = "".join(_texts(file, node, _NODE_OPERATOR)), _texts(file, node, _NODE_OUTPUT)
    makers |= dict.fromkeys(outputs, Node(operator, _texts(file, node, _NODE_INPUT)))
    for attribute in node.get(_NODE_ATTRIBUTE, ()) if operator == "Constant" else ():
        for span in _message(file, attribute).get(_ATTRIBUTE_TENSOR, ()):
            scalars |= _scalar(file, _message(file, span), outputs[:1])


def _scalar(file: BinaryIO, tensor: _Message, names: tuple[str, ...]) -> dict[str, Scalar]:
    if _TENSOR_TYPE not in tensor:
        return {}
    file.seek(tensor[_TENSOR_TYPE][0].start)
    if (form := _FORMATS.get(_varint(file))) is None:
        return {}
    for span in tensor.get(_TENSOR_RAW, []) + tensor.get(_TENSOR_FLOATS, []):
        if len(span) == struct.calcsize(form):
            file.seek(span.start)
            return dict.fromkeys(names, Scalar(struct.unpack(f"<{form}", file.read(len(span)))[0], form))
    for span in tensor.get(_TENSOR_INTEGERS, []) if form not in "ef" else ():
        file.seek(span.start)
        value = _varint(file)
        if file.tell() == span.stop:
            return dict.fromkeys(names, Scalar(value - (value >> 63 << 64), form))
    return {}


def _texts(file: BinaryIO, message: _Message, number: int) -> tuple[str, ...]:
    texts = []
    for span in message.get(number, ()):
        file.seek(span.start)
        texts.append(file.read(min(len(span), _SHORT_BYTES)).decode(errors="replace"))
    return tuple(texts)


def _message(file: BinaryIO, span: range) -> _Message:
    """Where in the file each field's values lie, by the field's number."""
    message: _Message = {}
    for number, value in _fields(file, span):
        message.setdefault(number, []).append(value)
    return message


def _fields(file: BinaryIO, span: range) -> Iterator[tuple[int, range]]:
    position = span.start
    while position < span.stop:
        file.seek(position)
        number, kind = divmod(_varint(file), 8)
        if kind not in (0, 1, 2, 5):
            raise ValueError("not protobuf")
        length = _varint(file) if kind == 2 else {0: 0, 1: 8, 5: 4}[kind]
        start = file.tell()
        if kind == 0:
            _varint(file)
        if (position := file.tell() + length) > span.stop:
            raise ValueError("a field runs past its message")
        yield number, range(start, position)


def _varint(file: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise ValueError("a number does not end")
