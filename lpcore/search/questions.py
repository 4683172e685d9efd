"""What a study can ask a lab. A question's name, parameters and type of answer are the journal's format."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from attrs import evolve, frozen

from lpcore.contracts.check import Finding, Grade
from lpcore.contracts.model import CountsIntegerOperators, Follows, Model, Runs
from lpcore.contracts.objective import Estimate
from lpcore.contracts.pool import Remote
from lpcore.contracts.recipe import Layout, Recipe
from lpcore.contracts.space import Coverage, Describes, HasCoverage, Illustrates, Inspectable
from lpcore.data.binding import forward, normalised_mse
from lpcore.errors import InputError, describe
from lpcore.measure import readings, scoring
from lpcore.measure.candidates import Built, Candidates
from lpcore.measure.evaluation import DataEvaluator, FunctionEvaluator, Score
from lpcore.measure.goal import Limits
from lpcore.measure.job import ModelReference
from lpcore.measure.lab import Lab
from lpcore.measure.observing import Leader
from lpcore.measure.originals import Interface
from lpcore.measure.readings import Reading
from lpcore.search.asking import question

SKETCHES = 2


@frozen
class Scored:
    score: Score
    built: Built


@question("interface")
def interface(lab: Lab) -> Interface:
    return lab.originals.interface()


@question("export")
def export(lab: Lab) -> Interface:
    return lab.originals.export_original()


@question("check")
def first_look(lab: Lab) -> scoring.MetricFacts:
    """Runs the first batch of each source through the model and the metric, before any long work."""
    if lab.settings.scheduler is not None and isinstance(lab.pool, Remote):
        lab.pool.check()
    firsts = {f"the first batch of --{role}": spool[0] for role, spool in lab.inputs.spools.items()}
    for name, batch in (firsts or {"made-up inputs; give --calib": lab.inputs.samples[0]}).items():
        try:
            forward(lab.original, batch)
        except Exception as error:
            raise InputError(f"The model fails on {name}: {describe(error)}") from error
    lab.checks  # noqa: B018, as each may refuse the original when it is made
    if lab.settings.eval_fn is not None:
        return scoring.MetricFacts("eval_fn", not lab.settings.lower_is_better)
    metric, facts = lab.metric
    if "holdout" in lab.inputs.spools:
        scoring.check_metric(metric, facts.name, lab.first_observation("holdout"), "--holdout")
    return facts


@question("baseline")
def baseline(lab: Lab) -> Score:
    score, remembered = lab.evaluator.baseline(), lab.memory.of(lab.originals.source)
    return evolve(score, spared_seconds=remembered.spared_seconds) if remembered else score


@question("train")
def train(lab: Lab) -> str:
    """Trains the model, unless the output folder has it trained, and returns its digest."""
    return lab.originals.train(lab.space_request("untrained"), lab.open_space)


@question("layout")
def layout(lab: Lab) -> Layout:
    """The layout within the user's overrides, which a space that a backend opens has applied itself."""
    is_backends = lab.job.space in lab.registry.find("adaptor", lab.job.backend).spaces
    return lab.space.layout.within(() if is_backends else lab.settings.sites)


@question("original_latency")
def original_latency(lab: Lab) -> float:
    return lab.timings([lab.baseline], final=False)[0].latency_ms


@question("build")
def build(lab: Lab, recipe: Recipe) -> Built:
    return lab.candidates.built(recipe)


@question("measure")
def measure(lab: Lab, recipe: Recipe, final: bool, *, to_beat: float = 0.0) -> Reading:
    """The recipe's gain, size and time. A timing may be cut short where the gain is plainly below `to_beat`."""
    return readings.read(lab, lab.baseline, recipe, final=final, to_beat=to_beat)


@question("lead")
def lead(lab: Lab, recipe: Recipe) -> Estimate:
    """The gain over the mildest recipe, in a final timing."""
    mildest = lab.originals.opened(lab.candidates.path(lab.space.layout.mildest), lab.job.timing)
    return readings.read(lab, mildest, recipe, final=True).gain


@question("sketch")
def sketch(lab: Lab) -> Reading | None:
    """The best that the space's likeliest recipes gain, built in haste. None if none of them gives numbers."""
    space = lab.open_space(lab.originals.start, evolve(lab.space_request(lab.job.space), sketch=True))
    layout, job = space.layout, evolve(lab.job, work=lab.job.work / "sketches")
    drafts = Candidates(job, space, lab.originals.opened, lab.residents)
    recipes = list(
        dict.fromkeys(map(layout.complete, (*(layout.presets or [layout.strongest]), layout.mildest)))
    )
    models = []
    for recipe in recipes[:SKETCHES]:
        if math.isfinite(lab.prober.divergence(drafts.model(recipe), rough=True)):
            models.append(drafts.model(recipe, timed=True))
    found = readings.read_together(lab, [lab.baseline, *models], final=False)[1:]
    return max(found, key=lambda reading: reading.gain.value, default=None)


@question("meet")
def meet(lab: Lab, digests: Mapping[str, str], *, models: Sequence[ModelReference]) -> tuple[Reading, ...]:
    """The finalists of several backends beside the original, each in a process of its own, in one timing."""
    return tuple(readings.read_together(lab, [lab.baseline, *map(lab.hosted, models)], final=True)[1:])


@question("probe")
def probe(lab: Lab, recipe: Recipe, rough: bool) -> float | None:
    return lab.prober.divergence(lab.candidates.preview(recipe), rough=rough)


@question("figures")
def figures(lab: Lab, recipe: Recipe) -> Mapping[str, float] | None:
    """How far a model that `Follows` is from the original."""
    leader = lab.prober if isinstance(lab.original, Follows) else None
    return leader.figures(lab.candidates.model(recipe)) if isinstance(leader, Leader) else None


@question("estimate")
def estimate(lab: Lab, recipe: Recipe) -> float | None:
    return lab.evaluator.score(lab.candidates.preview(recipe)).metric


@question("score")
def score(
    lab: Lab,
    recipe: Recipe,
    *,
    limits: Limits | None = None,
    looks: int = 1,
    allowed_loss: float | None = None,
) -> Scored:
    """The metric of the saved model, on all the data or on enough of it to decide the `limits`.

    Given `allowed_loss`, it may give up on one that plainly exceeds it.
    """
    found = lab.anticipated.pop(recipe, None) or lab.evaluator.score(
        lab.candidates.model(recipe),
        allowed_loss,
        is_enough=lambda s: bool(limits and limits.decides(s, looks)),
    )
    return Scored(found, lab.candidates.built(recipe))


@question("rescore")
def rescore(lab: Lab, recipe: Recipe, digest: str, *, limits: Limits | None = None, looks: int = 1) -> Scored:
    """An evaluation that is not abandoned. The file's digest only makes it a question of its own."""
    return score.answer(lab, recipe, limits=limits, looks=looks)


@question("anticipate")
def anticipate(lab: Lab, recipes: list[Recipe], expected_seconds: float) -> None:
    """Has each worker call the `eval_fn` on one recipe, unless the first was scored that way already."""
    pool, evaluator, batch = lab.pool, lab.evaluator, lab.inputs.samples[0]
    if not (isinstance(pool, Remote) and isinstance(evaluator, FunctionEvaluator)):
        return

    def models() -> Iterator[tuple[Recipe, Model]]:
        for recipe in (recipe for recipe in recipes if recipe not in lab.anticipated):
            with contextlib.suppress(Exception):  # it fails again, and is reported, in its own turn
                yield recipe, lab.candidates.model(recipe)

    if recipes[0] not in lab.anticipated:
        found = pool.evaluate((lab.original, evaluator.original_scores), models(), batch, expected_seconds)
        lab.anticipated |= {recipe: evaluator.judged(*returned) for recipe, returned in found.items()}


@question("examine")
def examine(lab: Lab, recipe: Recipe, digest: str, *, score: Score, limits: Limits) -> tuple[Finding, ...]:
    """What each check finds in the saved model with this digest."""
    model, evaluator = lab.candidates.model(recipe), lab.evaluator

    def regrade(runs: Runs) -> Grade:
        assert isinstance(evaluator, DataEvaluator)
        lab.residents.keep_only(model)  # large batches take much memory
        return limits.grade(
            evaluator.score(model, runs=runs, is_enough=lambda again: again.part == score.part)
        )

    again = regrade if lab.settings.eval_fn is None else None
    return tuple(check.examine(model, limits.grade(score), again) for check in lab.checks)


@question("strain")
def strain(lab: Lab, recipe: Recipe) -> float | None:
    """A probe of the damage that the checks object to."""
    model = lab.candidates.preview(recipe)
    return sum(check.damage(model) for check in lab.checks)


@question("holdout")
def holdout(lab: Lab, recipe: Recipe, *, on_device: bool = False) -> tuple[Score, Score]:
    evaluator, model = lab.data_evaluator("holdout"), lab.candidates.model(recipe)
    return evaluator.baseline(), evaluator.score(lab.on_device(model) if on_device and lab.device else model)


site_costs = question("site_costs")(readings.site_costs)


@question("site_errors")
def site_errors(lab: Lab, recipe: Recipe) -> Mapping[str, float] | None:
    if not isinstance(space := lab.space, Inspectable):
        return None
    batch = lab.inputs.samples[0]
    before, after = (space.tensors(each, batch) for each in (lab.space.layout.mildest, recipe))
    shared = (site for site in before if site in after)
    return {s: normalised_mse(batch.unpadded(before[s]), batch.unpadded(after[s])) for s in shared}


@question("explain")
def coverage(lab: Lab, recipe: Recipe) -> Coverage | None:
    if not isinstance(lab.space, HasCoverage):
        return None
    model = lab.candidates.model(recipe)
    lab.residents.keep_only()  # the space runs a model of its own
    count = model.integer_operators() if isinstance(model, CountsIntegerOperators) else None
    return evolve(lab.space.coverage(recipe), integer_operators=count, rewritten=lab.space.layout.rewrites)


@question("describe")
def description(lab: Lab, recipe: Recipe) -> Mapping[str, Any] | None:
    return lab.space.describe(recipe) if isinstance(lab.space, Describes) else None


@question("illustrate")
def illustration(lab: Lab, recipe: Recipe) -> Mapping[str, Any] | None:
    return lab.space.illustrate(recipe) if isinstance(lab.space, Illustrates) else None
