"""Toy models with the traits of small real networks, and a busy machine to time them on."""

import hashlib

import numpy as np

from lpcore import Descriptor, Estimate, hookimpl
from lpcore.testing import Toy
from lpcore.testing.toy import ToyModel, ToyTime

FORMATS = {
    "float": (0, 1, 1),
    "bfloat16": (0.02, 0.75, 0.5),
    "dynamic": (0.3, 0.55, 0.25),
    "static": (1, 0.4, 0.25),
}


def mobile(seed, *, damage=0.03, fragility=1.0, sites=120, **more):
    """Every other site is a cheap link that gains little, the early sites are fragile, and islands are dear."""
    rng, is_link = np.random.default_rng(seed), np.arange(sites) % 2 == 1
    damages = rng.lognormal(0, 1, sites)
    damages *= damage / damages.sum()
    damages[rng.choice(sites // 6, 3, replace=False)] += fragility * rng.dirichlet(np.ones(3))
    times = np.where(is_link, rng.uniform(0.7, 1.5, sites), rng.uniform(0.35, 0.7, sites))
    return Toy(
        sites=sites,
        costs=tuple((rng.lognormal(0, 0.5, sites) * np.where(is_link, 0.3, 1)).tolist()),
        damages={"int8": tuple(damages.tolist())},
        times={"int8": tuple(times.tolist())},
        **{"handover": 0.5, "noise": 0.15, "seed": seed} | more,
    )


def labelled(toy, samples=700):
    """Data on which the original is right about three times in four, so that the metric is noisy."""
    x = toy.data(samples)["x"]
    scores = ToyModel(toy).native(x)
    return {
        "x": x,
        "labels": (scores + np.random.default_rng(toy.seed).normal(0, 0.4, scores.shape)).argmax(-1),
    }


def busy(deviation):
    """Settings under which each model's time is off by about this share, within an interval that says so."""

    class Busy(ToyTime):
        def measure(self, candidate):
            digest = hashlib.sha256(candidate.path.read_bytes()).digest()
            error = np.random.default_rng(list(digest)).normal(0, deviation)
            value = candidate.model.milliseconds * float(np.exp(error))
            return Estimate(value, value * (1 - deviation), value * (1 + deviation))

    class Plugin:
        @hookimpl
        def lpcore_objectives(self):
            return [Descriptor("busy", "", Busy)]

    return {"objective": "busy", "timer": "toy", "plugins": [Plugin()]}
