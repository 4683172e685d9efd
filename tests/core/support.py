"""Shorthands for runs on toy models, in this process."""

import json
from types import SimpleNamespace

import lpcore
from lpcore.testing import Toy
from lpcore.testing import toy as toy_plugin

EASY = Toy(sites=3)
EXACT = Toy(sites=3, damage=0)
FRAGILE = Toy(sites=4, fragile=(1,))
HOPELESS = Toy(sites=2, fragile=(0, 1))


def plugin(**hooks):
    """A plugin object from lists of descriptors: `plugin(metrics=[...])`."""

    def announcing(descriptors):
        return lpcore.hookimpl(lambda: descriptors)

    return type("Custom", (SimpleNamespace,), {})(**{f"lpcore_{k}": announcing(v) for k, v in hooks.items()})


def scripted(search):
    """Settings that make `search(study)` the strategy."""
    descriptor = lpcore.Descriptor("scripted", "", lambda: SimpleNamespace(search=search))
    return {"strategy": "scripted", "plugins": [plugin(strategies=[descriptor])]}


def tune_file(path, **settings):
    defaults = {"strategy": "basic", "objective": "size", "metric": "fidelity"}
    return lpcore.tune(path, plugins=[toy_plugin], **defaults | settings)


def always(value):
    """An eval_fn that runs its model, and returns the same for any."""

    def eval_fn(model):
        model(EASY.data(1)["x"])
        return value

    return eval_fn


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def choices(result):
    return json.loads((result.folder / "recipe.json").read_text())["stages"][0]["choices"]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def warned(result, words):
    return any(words in warning for warning in result.details["warnings"])
