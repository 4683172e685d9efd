"""`NAME-symbol.json` and `NAME-0000.params`."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import mxnet as mx

from lpcore import Array, InputError, TensorSpec
from lpcore_mxnet.engine import cause, on_cpu, symbol_of
from lpcore_mxnet.graph import TYPE_CODES, Graph, parse
from lpcore_mxnet.interface import Interface

NOTE = "lpcore_interface"  # an attribute of the whole graph, which MXNet passes over


def locate(path: Path, params: str | None) -> tuple[Path, Path]:
    """The symbol and the parameters, given either."""
    if not path.is_file():
        raise InputError(f"The model {path} does not exist.")
    if path.suffix.lower() == ".params":
        prefixes = re.sub(r"-\d+$", "", path.stem), path.stem
        symbols = [path.with_name(name + end) for name in prefixes for end in ("-symbol.json", ".json")]
        if not (symbol := next((symbol for symbol in symbols if symbol.is_file()), None)):
            raise InputError(
                f"{path} holds only parameters, and {symbols[0].name} is not beside it. "
                "Give the symbol file as the model, and this one as --params."
            )
        return symbol, path
    if params and not Path(params).is_file():
        raise InputError(f"--params {params} does not exist.")
    if params:
        return path, Path(params)
    pattern = re.compile(re.escape(path.stem.removesuffix("-symbol")) + r"(-\d+)?\.params")
    found = sorted(file for file in path.parent.iterdir() if pattern.fullmatch(file.name))
    if len(found) != 1:
        names = ", ".join(file.name for file in found) or "none"
        raise InputError(f"{path} needs one .params file beside it, and has {names}. Name one with --params.")
    return path, found[0]


def stored_interface(symbol: Path) -> Interface | None:
    """The interface that a symbol file states, or None unless lpcore saved it."""
    try:
        note = json.loads(json.loads(symbol.read_bytes())["attrs"][NOTE][1])
        inputs, outputs = (
            tuple(TensorSpec(spec["name"], spec["dtype"], tuple(spec["shape"])) for spec in note[side])
            for side in ("inputs", "outputs")
        )
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return Interface(inputs, outputs)


def read(symbol: Path, params: Path) -> Graph:
    try:
        text = mx.sym.load(str(symbol)).tojson()  # which also brings an old file up to date
    except (mx.MXNetError, ValueError) as error:
        raise InputError(f"{symbol} is not a symbol that MXNet 1.9 can read: {cause(error)}") from error
    try:
        held = mx.nd.load_frombuffer(params.read_bytes())
    except (mx.MXNetError, ValueError) as error:
        raise InputError(f"{params} is damaged, or is no MXNet parameter file: {cause(error)}") from error
    if not isinstance(held, dict):
        raise InputError(
            f"The arrays in {params} have no names. Save them with `export` or `save_checkpoint`."
        )
    return parse(text, arrays(held))


def arrays(held: Mapping[str, Any]) -> dict[str, Array]:
    found = {}
    for name, array in held.items():
        value = array.asnumpy() if isinstance(array, mx.nd.NDArray) else array
        if getattr(getattr(value, "dtype", None), "name", None) not in TYPE_CODES:
            raise InputError(f"The parameter {name!r} is no array of numbers. Give an NDArray.")
        found[re.sub("^(arg|aux):", "", name)] = value
    return found


def checkpoint(graph: Graph) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """The graph as `mx.model.load_checkpoint` returns one."""
    symbol = symbol_of(graph)
    arguments, states = (
        {name: on_cpu(graph.params[name]) for name in names if name in graph.params}
        for names in (symbol.list_arguments(), symbol.list_auxiliary_states())
    )
    return symbol, arguments, states


def write(graph: Graph, interface: Interface, stem: Path) -> Path:
    _, arguments, states = checkpoint(graph)
    held = {f"arg:{name}": a for name, a in arguments.items()} | {f"aux:{n}": a for n, a in states.items()}
    stem.parent.mkdir(parents=True, exist_ok=True)
    try:
        mx.nd.save(f"{stem}-0000.params", held)
    except mx.MXNetError as error:
        raise OSError(cause(error)) from error
    stored = graph.to_dict()
    stored["attrs"] = stored["attrs"] | {NOTE: ["str", json.dumps(attrs.asdict(interface))]}
    path = Path(f"{stem}-symbol.json")
    path.write_text(json.dumps(stored, ensure_ascii=False), encoding="utf-8")
    return path
