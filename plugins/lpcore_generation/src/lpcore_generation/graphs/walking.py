"""Runs graphs on many samples together, from one weight to the next, so that the caller decides what each weight is.

Only the weight that is in use takes memory. What lies between two weights is a small session of its own.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import onnx
import onnx_ir as ir

from lpcore import Array, Arrays, Runtime
from lpcore_generation.decoding import STATES
from lpcore_generation.engines import open_session
from lpcore_generation.graphs.network import DOMAIN, LOOKUP, array_of, site_of

State = dict[ir.Value, Array]
"""The tensors of one sample that are still needed."""


def _read_by(nodes: Iterable[ir.Node]) -> list[ir.Value]:
    """The values of the nodes' own graph that they read, also from within their subgraphs."""
    pairs = ((node, inner) for node in nodes for inner in ir.traversal.RecursiveGraphIterator([node]))  # type: ignore[arg-type]
    return list(
        dict.fromkeys(v for node, inner in pairs for v in inner.inputs if v and v.graph is node.graph)
    )


class Use:
    """A step that multiplies by a site's weight, or looks up its rows."""

    def __init__(self, node: ir.Node, site: str) -> None:
        self.site, self.is_lookup, self.outputs = site, node.op_type == LOOKUP, list(node.outputs)
        self.inputs = [value for value in _read_by([node]) if not value.is_initializer()]
        self._given = node.inputs[0]

    def given(self, state: State) -> Array:
        assert self._given
        return state[self._given] if self.inputs else array_of(self._given.const_value)

    def apply(self, matrix: Array, state: State) -> None:
        given = self.given(state)
        if self.is_lookup:
            state[self.outputs[0]] = matrix[given]
        else:
            state[self.outputs[0]] = (given.reshape(-1, given.shape[-1]) @ matrix.T).reshape(
                *given.shape[:-1], -1
            )


class Stage:
    """A step that runs the operators between two weights."""

    def __init__(self, nodes: Sequence[ir.Node], model: ir.Model, wanted: Collection[ir.Value]) -> None:
        self._nodes, self._model = nodes, model
        made = dict.fromkeys(value for node in nodes for value in node.outputs)
        self._outside = [value for value in _read_by(nodes) if value not in made]
        self.inputs = [value for value in self._outside if not value.is_initializer()]
        inside = set(nodes)
        self.outputs = [v for v in made if v in wanted or not inside.issuperset(v.consumers())]
        self._session: Any = None

    def prepare(self, state: State) -> None:
        if self._session or not self.outputs:
            return
        helper, kind = onnx.helper, onnx.helper.np_dtype_to_tensor_dtype
        constants = (value for value in self._outside if value.is_initializer())
        graph = helper.make_graph(
            [ir.serde.serialize_node(node) for node in self._nodes],
            "stage",
            [
                helper.make_tensor_value_info(str(v.name), kind(state[v].dtype), [None] * state[v].ndim)
                for v in self.inputs
            ],
            [helper.make_empty_tensor_value_info(str(value.name)) for value in self.outputs],
            [onnx.numpy_helper.from_array(array_of(value.const_value), value.name) for value in constants],
        )
        opsets = [
            helper.make_opsetid(*opset) for opset in self._model.opset_imports.items() if opset[0] != DOMAIN
        ]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=self._model.ir_version)
        self._session = open_session(model.SerializeToString(), Runtime(threads=1), keeps_memory=False)

    def run(self, state: State) -> None:
        if self._session:
            found = self._session.run(None, {value.name: state[value] for value in self.inputs})
            state.update(zip(self.outputs, found, strict=True))


class Handover:
    """A step that gives the encoder's output to the decoder."""

    def __init__(self, encoder: ir.Model, decoder: ir.Model) -> None:
        self.inputs = list(encoder.graph.outputs[:1])
        self.outputs = [value for value in decoder.graph.inputs if value.name == STATES]

    def prepare(self, state: State) -> None:
        pass

    def run(self, state: State) -> None:
        state[self.outputs[0]] = state[self.inputs[0]]


Step = Use | Stage | Handover


def _steps(model: ir.Model, wanted: Collection[ir.Value]) -> Iterator[Step]:
    pending: dict[ir.Node, None] = {}
    for node in model.graph:
        if (site := site_of(node)) is None:
            pending[node] = None
            continue
        if any(each in pending for each in node.predecessors()):
            yield Stage(list(pending), model, wanted)
            pending = {}
        yield Use(node, site)
    yield Stage(list(pending), model, wanted)


class Route:
    """The steps through one graph, or through an encoder and its decoder. The `wanted` values are left at the end."""

    def __init__(self, models: Sequence[ir.Model], wanted: Collection[ir.Value]) -> None:
        *encoder, last = self._models = models
        self.steps: list[Step] = []
        for model in encoder:
            self.steps += [*_steps(model, {*wanted, *model.graph.outputs}), Handover(model, last)]
        self.steps += _steps(last, wanted)
        last_steps = {value: step for step in self.steps for value in (*step.outputs, *step.inputs)}
        self.spent: dict[Step, list[ir.Value]] = {step: [] for step in self.steps}
        for value in last_steps.keys() - wanted:
            self.spent[last_steps[value]].append(value)

    def start(self, feeds: Sequence[Arrays]) -> State:
        pairs = zip(self._models, feeds, strict=True)
        return {
            value: feed[str(value.name)]
            for model, feed in pairs
            for value in model.graph.inputs
            if value.name in feed
        }


Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


class Walk:
    """Some samples, on their way along a route. `each` calls a function on all of them, perhaps on several threads."""

    def __init__(self, route: Route, states: Sequence[State], each: Map, position: int = 0) -> None:
        self._route, self.states, self.each, self._position = route, states, each, position

    def fork(self) -> "Walk":
        return Walk(self._route, [dict(state) for state in self.states], self.each, self._position)

    def next_use(self) -> Use | None:
        """Goes on to the next use of a weight, which `take` then passes. None at the end."""
        for step in self._route.steps[self._position :]:
            if isinstance(step, Use):
                return step
            step.prepare(self.states[0])
            self._pass(step, step.run)
        return None

    def take(self, use: Use, matrix: Array) -> None:
        self._pass(use, lambda state: use.apply(matrix, state))

    def finish(self, matrix_of: Callable[[str], Array]) -> Sequence[State]:
        while use := self.next_use():
            self.take(use, matrix_of(use.site))
        return self.states

    def _pass(self, step: Step, work: Callable[[State], None]) -> None:
        def advance(state: State) -> None:
            work(state)
            for value in self._route.spent[step]:
                state.pop(value, None)

        list(self.each(advance, self.states))
        self._position += 1
