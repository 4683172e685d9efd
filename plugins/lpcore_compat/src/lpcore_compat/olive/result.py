"""The content of `olive_result.json`, from a finished run."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import lpcore
from lpcore_compat.olive.layout import LEVELS, MODES, PROVIDERS
from lpcore_compat.schema import Entry

FORMAT_VERSION = 1
PRETUNING = "pretuning"
VARIABLES = ("OMP_WAIT_POLICY", "OMP_NUM_THREADS", "KMP_AFFINITY", "OMP_MAX_ACTIVE_LEVELS")
NAMED_IF_CHANGED = {"int8": "off", "fusion": "off", "workers": "1", "batch": "1"} | dict.fromkeys(
    VARIABLES, "unset"
)
MADE_UP = "The loss was measured on made-up inputs, and says little about real ones."


def _readings(folder: Path) -> Iterator[tuple[Mapping[str, Any], Mapping[str, Any] | None]]:
    """Each timed recipe with its reading, or None where it failed. The fresh, final timings come last."""
    entries = map(json.loads, (folder / "journal.jsonl").read_bytes().splitlines())
    timed = [entry for entry in entries if entry.get("question") == "measure"]
    for entry in sorted(timed, key=lambda entry: entry["arguments"]["final"]):
        yield entry["arguments"]["recipe"], entry.get("answer")


def _provider(choices: Mapping[str, str]) -> str:
    return PROVIDERS[choices["provider"].removesuffix("-fp16")]


def _described(recipe: Mapping[str, Any]) -> dict[str, Any]:
    choices = recipe["choices"]
    session = {
        "inter_op_num_threads": recipe["knobs"]["inter_threads"]
        if choices["execution"] == "parallel"
        else "1",
        "intra_op_num_threads": choices["intra_threads"],
        "execution_mode": MODES[choices["execution"]],
        "graph_optimization_level": LEVELS[choices["optimization"]],
    }
    changed = {
        key: choices[key] for key, usual in NAMED_IF_CHANGED.items() if choices.get(key, usual) != usual
    }
    is_half = choices["provider"].endswith("-fp16")
    named = (
        {"execution_provider": _provider(choices)} | session | changed | ({"fp16": "on"} if is_half else {})
    )
    return {
        "test_name": "_".join(f"{key}_{value}" for key, value in named.items()),
        "execution_provider": _provider(choices),
        "env_vars": {name: changed.get(name, "None") for name in VARIABLES}
        | {"ORT_TENSORRT_FP16_ENABLE": str(int(is_half))},
        "session_options": session,
        "quantized": "int8" in changed,
        "fused": "fusion" in changed,
    }


def _measured(timing: Mapping[str, Any]) -> dict[str, Any]:
    times, rate = timing["percentiles"], timing["rate"]
    names = {"mean": "avg"} | {key: f"latency_{key}" for key in times if key != "mean"}
    if rate:
        del names["p75"]
    else:
        names["p99.9"] = "latency_p999"
    latency = {name: round(times[key], 5) for key, name in names.items()}
    return {"latency_ms": latency, "throughput": rate["value"] if rate else 1000 / times["mean"]}


def _tests(result: lpcore.Result) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """The timed settings by name, and the providers that were tried."""
    defaults = {"provider": "cpu", "intra_threads": str(result.details["threads"])}
    pretuning = _described({"choices": defaults | {"execution": "sequential", "optimization": "all"}})
    tests, tried = {}, []
    for recipe, reading in _readings(result.folder):
        tried.append(_provider(recipe["choices"]))
        if reading:
            test = _described(recipe) | _measured(reading["timing"])
            tests[test["test_name"]] = test
            tests[PRETUNING] = pretuning | {"test_name": PRETUNING} | _measured(reading["original_timing"])
    if not tests:
        raise lpcore.LpcoreError(f"No setting could be timed. See {result.folder}.")
    return tests, list(dict.fromkeys(tried))


def _winner(result: lpcore.Result) -> str:
    if result.status != "met":
        return PRETUNING
    return str(
        _described(json.loads((result.folder / "recipe.json").read_bytes())["stages"][-1])["test_name"]
    )


def olive_result(result: lpcore.Result, config: Entry, model: Path) -> dict[str, Any]:
    details, (tests, tried) = result.details, _tests(result)
    made_up, baseline = not config.find("sample_input_data_path"), details["baseline"]["metric"]
    # Where the defaults win, the saved model is the original.
    best = details["best"] if result.status == "met" else {"metric": baseline, "loss": 0.0}
    arguments = config.find("transformer_args")
    return {
        "model_path": str(model),
        "tuning_ort_version": details["versions"].get("onnxruntime"),
        "core_num": details["machine"]["cpus"],
        "quantization_enabled": str(config.get("quantization_enabled", default=False)),
        "transformer_enabled": str(config.get("transformer_enabled", default=False)),
        "transformer_args": arguments and arguments.value,
        "pretuning_test_name": PRETUNING,
        "tested_eps": tried,
        "successful_eps": list(dict.fromkeys(test["execution_provider"] for test in tests.values())),
        "best_test_name": _winner(result),
        "total_tests_num": len(tests),
        "all_tuning_results": sorted(tests.values(), key=lambda test: test["test_name"] == PRETUNING),
        "format_version": FORMAT_VERSION,
        "status": result.status,
        "accuracy": {
            "metric": details["metric"],
            "baseline": baseline,
            "best": best["metric"],
            "loss": best["loss"],
            "allowed_loss": details["limits"]["loss"],
            "made_up_inputs": made_up,
            "note": MADE_UP if made_up else "The loss was measured on the sample input alone.",
        },
    }
