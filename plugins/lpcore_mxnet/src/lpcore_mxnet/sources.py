"""From whatever a user has to a graph."""

import inspect
import os
from pathlib import Path
from typing import Any

import mxnet as mx
from attrs import frozen

from lpcore import InputError
from lpcore_mxnet import storage
from lpcore_mxnet.engine import cause
from lpcore_mxnet.graph import Graph, parse
from lpcore_mxnet.interface import Interface
from lpcore_mxnet.simplify import without_losses

PARAMETER_ENDINGS = ("weight", "bias", "gamma", "beta", "_mean", "_var", "_parameters")


@frozen
class Source:
    graph: Graph
    input_names: tuple[str, ...]
    files: tuple[Path, ...] = ()
    interface: Interface | None = None
    """Known only for a file that lpcore saved."""


def load(source: Any, params: str | None) -> Source:
    if isinstance(source, str | os.PathLike):
        # `--params` belongs to the user's symbol, and not to the files that a run makes of it.
        saved = storage.stored_interface(Path(source)) if Path(source).suffix == ".json" else None
        files = storage.locate(Path(source), None if saved else params)
        graph = storage.read(*files)
        return Source(graph, _input_names(graph), files, saved or storage.stored_interface(files[0]))
    if params:
        raise InputError("--params is for a symbol file. A model in memory has its parameters already.")
    if isinstance(source, mx.gluon.Block):
        return _traced(source)
    if isinstance(source, mx.mod.Module) and source.params_initialized:
        source = source.symbol, *source.get_params()
    match source:
        case (mx.sym.Symbol() as symbol, dict() as arguments, dict() | None as states):
            graph = parse(symbol.tojson(), storage.arrays(arguments | (states or {})))
            return Source(graph, _input_names(graph))
    raise InputError(
        f"A {type(source).__name__} is no whole MXNet model. Give a HybridBlock, a Module with its parameters, "
        "or (symbol, arg_params, aux_params)."
    )


def _input_names(graph: Graph) -> tuple[str, ...]:
    names = without_losses(graph).free_variables
    if lacking := [name for name in names if name.endswith(PARAMETER_ENDINGS)]:
        raise InputError(
            f"The parameters lack {len(lacking)} that the symbol needs, such as {lacking[0]!r}. Give those that "
            "`export` or `save_checkpoint` wrote for this symbol; `save_parameters` uses other names."
        )
    if not names:
        raise InputError(
            "The model has no inputs: every variable is among its parameters. Remove the inputs'."
        )
    # Gluon exports a block's arguments as data0, data1 and so on, which the graph may read in any order.
    numbered = [f"data{position}" for position in range(len(names))]
    return tuple(numbered if set(numbered) == set(names) else names)


def _argument_names(block: Any) -> list[str]:
    if isinstance(block, mx.gluon.SymbolBlock):
        return [variable.name for variable in block._cached_graph[0]]
    _, *arguments = inspect.signature(block.hybrid_forward).parameters.values()
    names = [
        argument.name
        for argument in arguments
        if argument.kind is argument.POSITIONAL_OR_KEYWORD
        and argument.default is argument.empty
        and argument.name not in block._reg_params
    ]
    return names if len(names) > 1 else ["data"]


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in _leaves(item)]
    return [] if value is None else [value]


def _traced(block: Any) -> Source:
    """The graph of a Gluon block. Calling a block on symbols neither hybridizes nor changes it."""
    kind = type(block).__name__
    if not isinstance(block, mx.gluon.HybridBlock):
        raise InputError(f"{kind} is no HybridBlock, so it has no graph. Build it of hybrid blocks only.")
    names = _argument_names(block)
    try:
        with mx.name.NameManager():  # so that nameless operators are numbered alike each time
            symbol = mx.sym.Group(_leaves(block(*map(mx.sym.var, names))))
    except Exception as error:
        raise InputError(
            f"{kind} cannot be traced: {type(error).__name__}: {cause(error)}. "
            "Change it so that it runs after `hybridize()`, with arrays as its arguments."
        ) from error
    used = set(symbol.list_inputs())
    try:
        held = {name: p.list_data()[0] for name, p in block.collect_params().items() if name in used}
    except (RuntimeError, mx.gluon.parameter.DeferredInitializationError) as error:
        raise InputError(
            f"{kind} has parameters without values. Load them, or initialize it and run it on one batch."
        ) from error
    graph = parse(symbol.tojson(), storage.arrays(held))
    return Source(graph, tuple(sorted(_input_names(graph), key=[*names, *graph.nodes].index)))
