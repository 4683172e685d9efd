"""A space for other plugins' ONNX models: a large MatMul becomes two thin ones."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from attrs import frozen
from onnx import helper, numpy_helper

from lpcore import InputError, Layout, Model, Recipe, Site, SpaceRequest
from lpcore.report import Content, SpaceReport, StoredRun, code, plots, section, table
from lpcore_example import LowRankOptions

FULL = "full"


@frozen
class LowRank:
    options: LowRankOptions

    def open_space(self, model: Model, request: SpaceRequest) -> "LowRankSpace":
        return LowRankSpace(model.files[0], self.options.least_rank)


class LowRankSpace:
    """A site is a matrix that one MatMul multiplies by. Its options are the ranks that save work."""

    def __init__(self, path: Path, least_rank: int) -> None:
        self._path, graph = path, onnx.load(path).graph
        uses = [name for node in graph.node for name in node.input]
        factors = {node.input[1] for node in graph.node if node.op_type == "MatMul"}
        self._matrices = {
            tensor.name: numpy_helper.to_array(tensor)
            for tensor in graph.initializer
            if tensor.name in factors and uses.count(tensor.name) == 1 and len(tensor.dims) == 2
        }
        sites = []
        for name, matrix in self._matrices.items():
            even = matrix.size // sum(matrix.shape)  # the rank at which two factors save nothing
            if ranks := [str(even // share) for share in (2, 4, 8) if even // share >= least_rank]:
                sites.append(Site(name, "MatMul", (FULL, *ranks)))
        if not sites:
            raise InputError("The model has no MatMul whose matrix is large enough to factor.")
        self.layout = Layout(tuple(sites))

    def build(self, recipe: Recipe, folder: Path) -> Path:
        model, nodes = onnx.load(self._path), []
        ranks = self.describe(recipe)["ranks"]
        tensors = [tensor for tensor in model.graph.initializer if tensor.name not in ranks]
        for node in model.graph.node:
            if node.op_type == "MatMul" and (name := node.input[1]) in ranks:
                left, values, right = np.linalg.svd(self._matrices[name], full_matrices=False)
                thin = {f"{name}.left": (left * values)[:, : ranks[name]], name: right[: ranks[name]]}
                tensors += [numpy_helper.from_array(matrix, key) for key, matrix in thin.items()]
                nodes.append(helper.make_node("MatMul", [node.input[0], f"{name}.left"], [f"{name}.thin"]))
                node.input[0] = f"{name}.thin"
            nodes.append(node)
        graph = helper.make_graph(nodes, model.graph.name, model.graph.input, model.graph.output, tensors)
        model.graph.CopyFrom(graph)
        onnx.save(model, path := folder / "model.onnx")
        return path

    def describe(self, recipe: Recipe) -> Mapping[str, Any]:
        """What `result.json` holds under the space's name."""
        return {"ranks": {name: int(recipe.choices[name]) for name in self.layout.changed(recipe)}}


class LowRankReport(SpaceReport):
    def changes(self, description: Mapping[str, Any]) -> Iterator[str]:
        yield f"Matrices that are now two thin ones: {len(description['ranks'])}."

    def sections(self, run: StoredRun) -> Content:
        ranks = run.description.get("ranks", {})
        dots = plots.Series(None, list(enumerate(ranks.values(), 1)), plots.BLUE, labels=list(ranks))
        figure = plots.points([dots], plots.Scale("Matrix", plots.brief), plots.Scale("Rank", plots.brief))
        rows = ([code(name), str(rank)] for name, rank in ranks.items())
        return section("Ranks", figure, table(["Matrix", ">Rank"], rows))
