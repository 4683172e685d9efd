"""A .tflite file as a graph of immutable objects, which a rewrite shares with its original."""

import copy
from collections.abc import Mapping
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from attrs import evolve, field, frozen

from lpcore import Array

KINDS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
TYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}
ALIGNMENT = 16  # which the schema demands of data, and its generated Python ignores


@frozen(eq=False)
class Tensor:
    name: str
    dtype: str
    shape: tuple[int, ...]
    data: Array | None = None
    """A constant's bytes."""
    quantization: Any = None
    rest: Any = field(factory=schema.TensorT)
    """The file's own record, for the fields that no rewrite touches."""
    stored: "Tensor | None" = None
    """The float16 or sparse constant that this one was unpacked from."""

    @classmethod
    def constant(cls, name: str, values: Array, quantization: Any = None) -> "Tensor":
        return cls(name, values.dtype.name, values.shape, np.ravel(values).view(np.uint8), quantization)

    @property
    def stated_shape(self) -> tuple[int, ...]:
        """Its shape, with -1 for a dynamic axis."""
        return self.shape if self.rest.shapeSignature is None else tuple(self.rest.shapeSignature)

    @property
    def floats(self) -> Array | None:
        """The values of a dense float32 constant."""
        if self.data is None or self.dtype != "float32" or self.rest.sparsity:
            return None
        return self.data.view(np.float32).reshape(self.shape)


@frozen(eq=False)
class Node:
    kind: str
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor, ...]
    version: int = 1
    custom_code: bytes | None = None
    intermediates: tuple[Tensor, ...] = ()
    rest: Any = field(factory=schema.OperatorT)

    @property
    def options(self) -> Any:
        return self.rest.builtinOptions

    def operand(self, index: int) -> Tensor | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def with_inputs(self, changes: Mapping[int, Tensor | None]) -> "Node":
        count = max(len(self.inputs), max(changes, default=0) + 1)
        return evolve(self, inputs=tuple(changes.get(i, self.operand(i)) for i in range(count)))

    def with_options(self, options: Any) -> "Node":
        rest = copy.copy(self.rest)
        rest.builtinOptions = options
        rest.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
        return evolve(self, rest=rest)


@frozen(eq=False)
class Graph:
    nodes: tuple[Node, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    name: bytes | None = None


@frozen
class Signature:
    """Names for the inputs and outputs of a graph, each with its place among them."""

    graph: int
    inputs: Mapping[str, int]
    outputs: Mapping[str, int]


@frozen(eq=False)
class Program:
    graphs: tuple[Graph, ...]
    signatures: Mapping[str, Signature] = field(factory=dict)
    metadata: Mapping[bytes, Array | None] = field(factory=dict)
    description: bytes | None = None

    def signature(self, key: str | None) -> Signature:
        """The signature of that key, or without one that of the first graph, by its tensors' names."""
        if key:
            return self.signatures[key]
        sides = self.graphs[0].inputs, self.graphs[0].outputs
        return Signature(0, *({tensor.name: place for place, tensor in enumerate(side)} for side in sides))

    def with_graph(self, index: int, graph: Graph) -> "Program":
        return evolve(self, graphs=(*self.graphs[:index], graph, *self.graphs[index + 1 :]))


def _integers(vector: Any) -> list[int]:
    return [] if vector is None else [int(item) for item in vector]


def read(content: bytes) -> Program:
    model = schema.ModelT.InitFromPackedBuf(content, 0)

    def data(index: int) -> Array | None:
        buffer = model.buffers[index]
        found = np.frombuffer(content, np.uint8, buffer.size, buffer.offset) if buffer.size else buffer.data
        return found if found is not None and len(found) else None

    def tensor(raw: Any) -> Tensor:
        name, shape = (raw.name or b"").decode(errors="replace"), tuple(_integers(raw.shape))
        grid = raw.quantization if raw.quantization and raw.quantization.scale is not None else None
        return Tensor(name, TYPES[raw.type], shape, data(raw.buffer), grid, raw)

    def graph(raw: Any) -> Graph:
        tensors = [tensor(each) for each in raw.tensors or ()]

        def pick(indices: Any) -> Any:
            return tuple(tensors[index] if index >= 0 else None for index in _integers(indices))

        def node(op: Any) -> Node:
            code = model.operatorCodes[op.opcodeIndex]
            kind = KINDS[max(code.builtinCode, code.deprecatedBuiltinCode)]
            ends = pick(op.inputs), pick(op.outputs)
            return Node(kind, *ends, code.version, code.customCode, pick(op.intermediates), op)

        return Graph(tuple(map(node, raw.operators or ())), pick(raw.inputs), pick(raw.outputs), raw.name)

    def places(maps: Any, indices: Any) -> dict[str, int]:
        return {item.name.decode(): _integers(indices).index(item.tensorIndex) for item in maps or ()}

    signatures = {
        raw.signatureKey.decode(): Signature(
            raw.subgraphIndex,
            places(raw.inputs, model.subgraphs[raw.subgraphIndex].inputs),
            places(raw.outputs, model.subgraphs[raw.subgraphIndex].outputs),
        )
        for raw in model.signatureDefs or ()
    }
    metadata = {raw.name: data(raw.buffer) for raw in model.metadata or ()}
    return Program(tuple(map(graph, model.subgraphs)), signatures, metadata, model.description)


class _Builder(flatbuffers.Builder):  # type: ignore[misc]
    """Stores equal vectors once. Each quantized tensor has a zero point of 8 bytes for every channel."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self._offsets: dict[tuple[str, bytes], int] = {}

    def CreateNumpyVector(self, vector: Array) -> int:
        if vector.dtype == np.uint8:
            self.Prep(ALIGNMENT, vector.size)
            return int(super().CreateNumpyVector(vector))
        if (key := (vector.dtype.str, vector.tobytes())) not in self._offsets:
            self._offsets[key] = super().CreateNumpyVector(vector)
        return self._offsets[key]


class _Packer:
    """Numbers the tensors, buffers and operator codes that are in use."""

    def __init__(self) -> None:
        self.buffers: dict[bytes, int] = {}  # by content, so that equal constants are stored once
        self.codes: dict[tuple[str, int, bytes | None], int] = {}

    def buffer(self, data: Array | None) -> int:
        return 0 if data is None else self.buffers.setdefault(data.tobytes(), len(self.buffers) + 1)

    def tensor(self, tensor: Tensor) -> Any:
        raw = copy.copy(tensor.rest)
        raw.name, raw.shape, raw.quantization = (
            tensor.name,
            np.array(tensor.shape, np.int32),
            tensor.quantization,
        )
        raw.type, raw.buffer = getattr(schema.TensorType, tensor.dtype.upper()), self.buffer(tensor.data)
        return raw

    def graph(self, graph: Graph) -> Any:
        numbers: dict[Tensor, int] = {}

        def number(tensors: tuple[Tensor | None, ...]) -> list[int]:
            return [-1 if tensor is None else numbers.setdefault(tensor, len(numbers)) for tensor in tensors]

        def operator(node: Node) -> Any:
            raw = copy.copy(node.rest)
            raw.opcodeIndex = self.codes.setdefault(
                (node.kind, node.version, node.custom_code), len(self.codes)
            )
            raw.inputs, raw.outputs = number(node.inputs), number(node.outputs)
            raw.intermediates, raw.debugMetadataIndex = number(node.intermediates) or None, -1
            return raw

        raw = schema.SubGraphT(inputs=number(graph.inputs), name=graph.name)
        raw.operators, raw.outputs = [operator(node) for node in graph.nodes], number(graph.outputs)
        raw.tensors = [self.tensor(tensor) for tensor in numbers]
        return raw


def _code(kind: str, version: int, custom_code: bytes | None) -> Any:
    code = getattr(schema.BuiltinOperator, kind)
    old_code = min(code, schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES)
    return schema.OperatorCodeT(old_code, custom_code, version, code)


def write(program: Program) -> bytes:
    packer, model = _Packer(), schema.ModelT(version=3, description=program.description)
    model.subgraphs = [packer.graph(graph) for graph in program.graphs]
    model.metadata = [schema.MetadataT(name, packer.buffer(data)) for name, data in program.metadata.items()]
    model.operatorCodes = [_code(*key) for key in packer.codes]
    model.buffers = [schema.BufferT(), *(schema.BufferT(np.frombuffer(b, np.uint8)) for b in packer.buffers)]

    def maps(places: Mapping[str, int], indices: list[int]) -> list[Any]:
        return [schema.TensorMapT(name, indices[place]) for name, place in places.items()]

    model.signatureDefs = [
        schema.SignatureDefT(maps(each.inputs, raw.inputs), maps(each.outputs, raw.outputs), key, each.graph)
        for key, each in program.signatures.items()
        for raw in [model.subgraphs[each.graph]]
    ]
    builder = _Builder(sum(map(len, packer.buffers)) + 2**20)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def renamed(graph: Graph, names: Mapping[Tensor, str]) -> Graph:
    fresh = {tensor: evolve(tensor, name=name) for tensor, name in names.items()}

    def swap(tensors: Any) -> Any:
        return tuple(fresh.get(tensor, tensor) for tensor in tensors)

    nodes = tuple(evolve(node, inputs=swap(node.inputs), outputs=swap(node.outputs)) for node in graph.nodes)
    return evolve(graph, nodes=nodes, inputs=swap(graph.inputs), outputs=swap(graph.outputs))
