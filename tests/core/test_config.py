"""Config files and settings."""

import contextlib

import attrs
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from lpcore import InputError, Override
from lpcore.config.resolve import settings_from
from lpcore.config.settings import Settings
from lpcore.config.units import format_figure
from lpcore.config.values import plain, typed
from lpcore.registry import Registry
from lpcore.report import words as wording
from lpcore.testing import Toy
from tests.core.support import choices

REGISTRY = Registry()
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def load(folder, content, **given):
    path = folder / "config.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return settings_from(REGISTRY, path, given)


def test_a_file_holds_units_paths_options_and_overrides(tmp_path):
    loaded = load(
        tmp_path,
        """
        data: sets/val.npz
        metric: topk
        postprocess: code.py:decode
        max-loss: 0.5%
        max_latency: 0.02s
        max_size: 1.5 MiB
        timeout: 10min
        set: {topk.k: 3}
        sites:
          - {pattern: "*/head/*", option: float}
          - {op_type: Conv, granularity: tensor}
        """,
    )
    assert (loaded.data, loaded.postprocess) == (
        str(tmp_path / "sets/val.npz"),
        f"{tmp_path / 'code.py'}:decode",
    )
    assert (loaded.metric, loaded.set) == ("topk", {"topk": {"k": 3}})
    assert (loaded.max_loss, loaded.max_latency, loaded.max_size, loaded.timeout) == (0.005, 20, 1572864, 600)
    assert loaded.sites == (
        Override(pattern="*/head/*", options=("float",)),
        Override(op_type="Conv", knobs={"granularity": "tensor"}),
    )


def test_scalars_mean_what_they_say(tmp_path):
    loaded = load(tmp_path, "seed: 010\nout: 2024-01-01\nmax_loss: 1e-3\nsites: {name: 1.10, repair: no}")
    assert (loaded.seed, loaded.out, loaded.max_loss) == (10, str(tmp_path / "2024-01-01"), 0.001)
    assert loaded.sites == (Override(name="1.10", knobs={"repair": "no"}),)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(tmp_path, encoding):
    assert load(tmp_path, "seed: 3\r\nout: é\r\n".encode(encoding)).out == str(tmp_path / "é")


def test_arguments_override_the_file(tmp_path):
    text = "max_loss: 2%\nseed: 3\nthreads: 2\nset: {topk: {k: 3, output: a}}"
    loaded = load(tmp_path, text, max_loss_abs=0.1, seed=0, threads=None, set=["topk.k=2"])
    assert (loaded.max_loss, loaded.max_loss_abs, loaded.seed, loaded.threads) == (None, 0.1, 0, 2)
    assert loaded.set == {"topk": {"k": "2", "output": "a"}}


@pytest.mark.parametrize(
    ("selector", "left"),
    [
        ("name: site1", ["site1"]),
        ("pattern: 'site1*'", ["site1", "site10"]),
        ("op_type: toy, name: site2", ["site2"]),
    ],
)
def test_overrides_reach_the_space(tune, tmp_path, selector, left):
    (tmp_path / "c.yaml").write_text(f"sites: [{{{selector}, option: float}}]")
    result = tune(Toy(sites=11), config=tmp_path / "c.yaml")
    assert [site for site, option in choices(result).items() if option == "float"] == left


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))
BAD_FILES = {
    "max_los: 1%": "Did you mean 'max_loss'",
    "max_loss: 5": "write 5%",
    "max_loss: 1,5%": "written like 1%",
    "max_loss: 1%\nmax_loss_abs: 1": "cannot be used together",
    "max_loss_abs: .nan": "must be a number",
    "max_latency: 20kB": "written like 20ms",
    "max_size: 0": "more than 0",
    "timeout: 1:30": "written like 600",
    "threads: 1.5": "whole number",
    "threads: 0": "at least 1",
    "confidence: 0.3": "between 0.5 and 1",
    "approach: statik": "Did you mean 'static'",
    "objective: accuracy": "needs a limit",
    "data: [a, b]": "must be text",
    "seed: 1\nseed: 2": "line 2.*given twice",
    "max-trials: 1\nmax_trials: 2": "given twice",
    "set: {topk.k: 0}": "at least 1",
    "set: {topq.k: 1}": "Did you mean 'topk'",
    "sites: [{option: float}]": "selects no site",
    "sites: [{name: a}]": "changes nothing",
    "- a\n- b": "key: value",
    "a: [": "not valid YAML",
    "\tseed: 1": "not valid YAML",
    "seed: 1\n---\nseed: 2": "not valid YAML",
    "out: caf\udce9": "UTF-8",
    "#" * 1_000_001: "larger than 1,000,000 bytes",
    "a: " + "[" * 100_000: "deeper than 32",
    "a: &a [*a]": "holds itself",
    ALIASES: "more than 200,000 values",
    MERGES: "more than 200,000 values",
}


@pytest.mark.parametrize("text", BAD_FILES, ids=lambda text: ascii(text[:24]))
def test_a_bad_file_is_one_clear_message(tmp_path, text):
    with pytest.raises(InputError, match=BAD_FILES[text]):
        load(tmp_path, text.encode(errors="surrogateescape"))


def test_a_home_that_does_not_exist_stays_a_plain_path(tmp_path):
    assert load(tmp_path, "data: ~nobody-at-all/x").data == str(tmp_path / "~nobody-at-all/x")


def test_a_file_runs_no_code(tmp_path):
    with pytest.raises(InputError, match="python/object/apply"):
        load(tmp_path, f"seed: !!python/object/apply:os.mkdir ['{tmp_path / 'ran'}']")
    (tmp_path / "code.py").write_text(f"import os; os.mkdir({str(tmp_path / 'ran')!r})")
    load(tmp_path, "eval_fn: code.py:score")
    assert not (tmp_path / "ran").exists()


KEYS = st.sampled_from([*attrs.fields_dict(Settings), "topk", "topk.k", "k", "name", "option", "knobs", "<<"])
WORDS = st.sampled_from(["1%", "20ms", "5kB", "static", "topk.k=2", "a.py:f", "~", "1e99", "9" * 400])
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=6)
    | st.binary(max_size=3)
    | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS | st.integers(), inner, max_size=3),
    max_leaves=5,
)
PIECES = [*"[]{}:,-?|>'\"#\n ", ": ", "\n  ", "&a ", "*a", "<<: ", "=", "0x", "1", "%YAML 9", "\\U99999999"]
TAGS = [f"!!{tag} " for tag in ("int", "float", "bool", "timestamp", "binary", "set", "omap", "map", "seq")]


@seeded
@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_values_are_refused_or_reach_a_worker_unchanged(tmp_path_factory, values):
    with contextlib.suppress(InputError):
        loaded = load(tmp_path_factory.getbasetemp(), yaml.safe_dump(values))
        try:
            assert typed(plain(loaded), Settings, "") == loaded
        except InputError as error:
            pytest.fail(f"accepted once and then refused: {error}")


@settings(seeded, max_examples=500)
@given(KEYS, st.lists(st.sampled_from(PIECES + TAGS) | KEYS | st.text(max_size=2), max_size=8))
def test_any_text_is_refused_or_gives_settings(tmp_path_factory, key, pieces):
    with contextlib.suppress(InputError):
        assert isinstance(load(tmp_path_factory.getbasetemp(), f"{key}: {''.join(pieces)}"), Settings)


def test_large_figures_are_written_out():
    assert [wording.milliseconds(ms) for ms in (0.5371, 378.2, 999.7, 1352.4)] == [
        "0.537 ms",
        "378 ms",
        "1,000 ms",
        "1,352 ms",
    ]
    assert [format_figure(value) for value in (0.91061, 9999.2, -23456.7, 3e20)] == [
        "0.9106",
        "9999",
        "-23,457",
        "3e+20",
    ]
