"""Writes a search's models, recipe and trials, and takes an earlier attempt's model back."""

import contextlib
import json
import shutil
from collections.abc import Iterable
from pathlib import Path

from lpcore import files
from lpcore.config.values import plain
from lpcore.contracts import FrontierModel, Recipe, Trial
from lpcore.errors import InputError
from lpcore.measure.job import Job, note_of
from lpcore.output import folder, ledger, locations
from lpcore.output.journal import FORMAT_VERSION
from lpcore.output.recipes import StoredRecipe, portable_settings, read_recipe
from lpcore.registry import Registry
from lpcore.result import read_result
from lpcore.run import shipping
from lpcore.run.facts import Facts, Saved
from lpcore.run.plan import Order
from lpcore.search.ranking import frontier
from lpcore.search.study import Study
from lpcore.search.verdict import Verdict


def _line(trial: Trial) -> str:
    return json.dumps({"format_version": FORMAT_VERSION} | plain(trial)) + "\n"


def add_trial(place: Path, trial: Trial) -> None:
    with (place / folder.TRIALS).open("a", encoding="utf-8") as file:
        file.write(_line(trial))


def write_trials(place: Path, trials: Iterable[Trial]) -> None:
    with files.replacing(place / folder.TRIALS) as partial:
        partial.write_text("".join(map(_line, trials)), encoding="utf-8")


def save_models(output: folder.OutputFolder, job: Job, order: Order, facts: Facts) -> Saved:
    """Saves the winner or the closest candidate with its recipe, and the frontier if that is asked for."""
    place = output.path
    model, names = _save_model(place, job, facts.verdict)
    if facts.study is None:
        return Saved(model, names)
    write_trials(place, facts.study.trials.values())
    write_recipe(place, job, order, facts)
    trades = _save_frontier(place, job, facts.study) if job.settings.keep_frontier else None
    if not (model and facts.verdict.status == "met" and facts.interface):
        return Saved(model, names, trades)
    package = shipping.package(job, dict.fromkeys([model, *names]), facts.interface, order.registry)
    users = filter(output.is_users, [*package.companions, *package.aliases])
    return Saved(model, names, trades, shipping.publish(place, job, package, users), package)


def write_recipe(place: Path, job: Job, order: Order, facts: Facts) -> None:
    verdict, stages, via = facts.verdict, list(facts.recipe_stages), order.settings.via or job.settings.via
    if not (verdict.trial and verdict.built and facts.interface):
        return
    found = verdict.trial.recipe
    if order.applied:  # knobs that are newer than the recipe keep their defaults, and stay out of it
        known = order.applied.searches[job.space].knobs
        found = Recipe(found.choices, {name: found.knobs[name] for name in found.knobs if name in known})
    if via and not any(stage["kind"] == "convert" for stage in stages):
        stages.append({"kind": "convert", "to": via})
    given = job.model if order.named is None else Path(order.named)
    is_path = given.is_absolute() or given.exists()
    source = locations.stored_path(given.absolute(), place) if is_path else given.as_posix()
    recipe = {
        "format_version": FORMAT_VERSION,
        "source": None if job.model.is_relative_to(job.shared or job.work) else source,
        "source_digest": facts.interface.digest,
        "model_digest": verdict.built.digest,
        "settings": portable_settings(order.settings, place, order.registry),
        "stages": [*stages, {"kind": "search", "space": job.space} | plain(found)],
    }
    files.write_json(place / folder.RECIPE, recipe)


def _save_model(place: Path, job: Job, verdict: Verdict) -> tuple[str | None, tuple[str, ...]]:
    """Returns the model's path within the folder, and the top-level names that it takes."""
    if not (verdict.trial and verdict.built and job.is_built(verdict.trial.recipe)):
        return None, ()
    # Copied beside the target and then renamed, so that an earlier result never has half a file.
    staged = job.work / folder.CLOSEST
    shutil.rmtree(staged, ignore_errors=True)
    shutil.copytree(job.candidate(verdict.trial.recipe), staged)
    met = verdict.status == "met"
    earlier = [*folder.model_files(place), place / folder.CLOSEST]
    for name in folder.companions(place):
        ledger.remove(place, name.partition("/")[0])
    moved = sorted(staged.iterdir()) if met else [staged]
    for path in moved:
        ledger.publish(place, path, path.name)
    names = tuple(path.name for path in moved)
    for path in earlier:
        if path.name not in names:
            ledger.remove(place, path.name)
    return verdict.built.name if met else f"{folder.CLOSEST}/{verdict.built.name}", names


def restore_model(place: Path, job: Job, registry: Registry) -> None:
    """Takes a finished run's model back among the candidates, so that resuming need not build it again."""
    with contextlib.suppress(OSError, ValueError, KeyError, InputError):
        result = read_result(place, registry).outcome
        target = job.candidate(recipe := read_recipe(place / folder.RECIPE).searches[job.space])
        name = result.model or (result.closest or "").removeprefix(f"{folder.CLOSEST}/")
        if name and result.backend == job.backend and not job.is_built(recipe):
            source = place if result.model else place / folder.CLOSEST
            others = {path.name for path in place.iterdir()} - set(result.files) if result.model else ()
            shutil.rmtree(target, ignore_errors=True)
            shutil.copytree(source, target, ignore=lambda at, _: others if Path(at) == place else ())
            if (target / name).exists():
                files.write_json(note_of(target), name)


def restore_trained(stored: StoredRecipe, job: Job) -> None:
    if stored.trained and not job.trained.exists():
        shutil.copytree(stored.trained, staged := job.work / folder.TRAINED, dirs_exist_ok=True)
        ledger.publish(job.trained.parent, staged, folder.TRAINED)


def _save_frontier(place: Path, job: Job, study: Study) -> tuple[FrontierModel, ...]:
    """Saves the frontier's models. One that an earlier attempt saved stays, if it is still wanted."""
    staged, saved = job.work / folder.FRONTIER, []
    shutil.rmtree(staged, ignore_errors=True)
    for trial in frontier(study.trials.values()):
        name, built, measured = f"trial-{trial.number}", job.candidate(trial.recipe), trial.measurement
        source = built if job.is_built(trial.recipe) else place / folder.FRONTIER / name
        if source.exists():
            shutil.copytree(source, staged / name)
            model = f"{folder.FRONTIER}/{name}/{study.scored[trial.recipe].built.name}"
            figures = trial.metric, trial.loss, measured.gain, measured.size_bytes
            saved.append(FrontierModel(trial.number, model, *figures, trial.accurate and measured.fits))
    ledger.remove(place, folder.FRONTIER)
    if saved:
        ledger.publish(place, staged, folder.FRONTIER)
    return tuple(saved)


def save_route(place: Path, job: Job, order: Order, facts: Facts) -> str | None:
    """Saves the model and the recipe of a route that did not win. Returns the model's path within the folder."""
    if not (facts.verdict.trial and facts.verdict.built and job.is_built(facts.verdict.trial.recipe)):
        return None
    name, staged = f"{folder.ROUTES}/{job.backend}/best", job.work / "best"
    shutil.rmtree(staged, ignore_errors=True)
    shutil.copytree(job.candidate(facts.verdict.trial.recipe), staged)
    ledger.record(place, [place / name / folder.RECIPE])
    ledger.publish(place, staged, name)
    write_recipe(place / name, job, order, facts)
    return f"{name}/{facts.verdict.built.name}"
