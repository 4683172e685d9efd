"""Writes a run's models and `trials.jsonl`."""

import contextlib
import json
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lpcore import files
from lpcore.config.convert import plain
from lpcore.contracts.space import Recipe
from lpcore.contracts.study import Trial
from lpcore.errors import InputError
from lpcore.tuning import folder, ledger
from lpcore.tuning.job import Job
from lpcore.tuning.journal import FORMAT_VERSION
from lpcore.tuning.recipes import StoredRecipe, read_recipe
from lpcore.tuning.verdict import Verdict


def _line(trial: Trial) -> str:
    return json.dumps({"format_version": FORMAT_VERSION} | plain(trial)) + "\n"


def add_trial(place: Path, trial: Trial) -> None:
    with (place / folder.TRIALS).open("a", encoding="utf-8") as file:
        file.write(_line(trial))


def write_trials(place: Path, trials: Iterable[Trial]) -> None:
    with files.replacing(place / folder.TRIALS) as partial:
        partial.write_text("".join(map(_line, trials)), encoding="utf-8")


def save_model(place: Path, job: Job, verdict: Verdict) -> tuple[str | None, list[str]]:
    """Returns the model's path within the folder, and the top-level names that it takes."""
    source = job.candidate(verdict.trial.recipe) if verdict.trial else None
    if source is None or verdict.built is None or not source.with_suffix(".json").exists():
        return None, []
    # Copied beside the target and then renamed, so that an earlier result never has half a file.
    staged = job.work / folder.CLOSEST
    shutil.rmtree(staged, ignore_errors=True)
    shutil.copytree(source, staged)
    met = verdict.status == "met"
    earlier = [*folder.model_files(place), place / folder.CLOSEST]
    moved = sorted(staged.iterdir()) if met else [staged]
    for path in moved:
        ledger.publish(place, path, path.name)
    names = [path.name for path in moved]
    for path in earlier:
        if path.name not in names:
            ledger.remove(place, path.name)
    return verdict.built.name if met else f"{folder.CLOSEST}/{verdict.built.name}", names


def restore_model(place: Path, job: Job) -> None:
    """Takes a finished run's model back among the candidates, so that resuming need not build it again."""
    with contextlib.suppress(OSError, ValueError, KeyError, InputError):
        result = json.loads((place / folder.RESULT).read_text(encoding="utf-8"))
        target = job.candidate(read_recipe(place / folder.RECIPE).searches[job.space])
        name = result["model"] or (result["closest"] or "").removeprefix(f"{folder.CLOSEST}/")
        if name and not target.with_suffix(".json").exists():
            source = place if result["model"] else place / folder.CLOSEST
            others = {path.name for path in place.iterdir()} - set(result["files"]) if result["model"] else ()
            shutil.rmtree(target, ignore_errors=True)
            shutil.copytree(source, target, ignore=lambda at, _: others if Path(at) == place else ())
            if (target / name).exists():
                files.write_json(target.with_suffix(".json"), name)


def restore_trained(stored: StoredRecipe, job: Job) -> None:
    if stored.trained and not job.trained.exists():
        shutil.copytree(stored.trained, staged := job.work / folder.TRAINED, dirs_exist_ok=True)
        ledger.publish(job.trained.parent, staged, folder.TRAINED)


def save_frontier(place: Path, job: Job, trials: Iterable[Trial], names: Mapping[Recipe, str]) -> list[Any]:
    """Returns what `result.json` says of each model. One that an earlier attempt saved stays, if still wanted."""
    staged, saved = job.work / folder.FRONTIER, []
    shutil.rmtree(staged, ignore_errors=True)
    for trial in trials:
        name, built, measured = f"trial-{trial.number}", job.candidate(trial.recipe), trial.measurement
        source = built if built.with_suffix(".json").exists() else place / folder.FRONTIER / name
        if source.exists():
            shutil.copytree(source, staged / name)
            saved.append(
                {
                    "trial": trial.number,
                    "model": f"{folder.FRONTIER}/{name}/{names[trial.recipe]}",
                    "metric": trial.metric,
                    "loss": trial.loss,
                    "gain": measured.gain,
                    "size_bytes": measured.size_bytes,
                    "within_limits": trial.accurate and measured.fits,
                }
            )
    ledger.remove(place, folder.FRONTIER)
    if saved:
        ledger.publish(place, staged, folder.FRONTIER)
    return saved
