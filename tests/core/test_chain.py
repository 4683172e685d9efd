"""Which searches a command runs, and what each of them is told."""

import pytest

import lpcore
from lpcore.config.settings import Settings
from lpcore.contracts.recipe import Override
from lpcore.run import plan

REGISTRY = lpcore.Registry()


def searches_of(space, settings):
    return plan.searches(REGISTRY.spaces[space], settings, REGISTRY)


@pytest.mark.parametrize(
    ("space", "quantize", "spaces"),
    [
        ("runtime", False, ["runtime"]),
        ("runtime", True, ["quantization", "runtime"]),
        ("pruning", True, ["pruning", "quantization"]),
    ],
)
def test_quantization_comes_after_pruning_and_before_the_runtime(space, quantize, spaces):
    assert [search.space.name for search in searches_of(space, Settings(quantize=quantize))] == spaces


@pytest.mark.parametrize(
    ("space", "settings", "words"),
    [
        ("quantization", {"percentile": 95}, "--percentile is for `lpcore runtime`"),
        ("runtime", {"ratio": 0.5}, "--ratio is for `lpcore prune`"),
        ("runtime", {"target": "integer-only"}, "on the target"),
        ("runtime", {"approach": "qat"}, "need --quantize"),
        ("runtime", {"train_fn": print}, "need --quantize"),
        ("runtime", {"objective": "throughput", "concurrency": 2}, "request_workers"),
    ],
)
def test_a_setting_that_would_have_no_effect_is_refused(space, settings, words):
    with pytest.raises(lpcore.InputError, match=words):
        searches_of(space, Settings(**settings))


def test_each_search_is_told_only_what_is_meant_for_it():
    sites = (Override(name="head", options=("float",)),)
    given = Settings(quantize=True, strategy="tpe", percentile=99, approach="dynamic", sites=sites)
    searches = searches_of("runtime", given)
    order = plan.Order(None, given, searches, REGISTRY, print)
    first, last = (plan.settings_for(search, order) for search in searches)
    assert (first.strategy, first.percentile, first.approach, first.sites) == (None, None, "dynamic", sites)
    assert (last.strategy, last.percentile, last.approach, last.sites) == ("tpe", 99, "auto", ())
