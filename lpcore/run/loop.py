"""A run from start to end. Each search hands its model on to the next."""

import contextlib
import errno
import logging
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from attrs import evolve, fields_dict

from lpcore.contracts import EarlierSearch
from lpcore.data.spool import Spool
from lpcore.errors import InputError
from lpcore.measure.job import ModelReference
from lpcore.measure.scoring import suggested_metric
from lpcore.output import folder, ledger
from lpcore.output.recipes import StoredRecipe, read_recipe
from lpcore.process.failures import Stopped
from lpcore.result import Result, read_result
from lpcore.run import plan, shipping
from lpcore.run.plan import Order, Search
from lpcore.run.stage import Stage

log = logging.getLogger("lpcore")


def run(order: Order) -> Result:
    """Runs the searches in turn. The last has the output folder, and each earlier one a folder under `stages/`."""
    *earlier, last = order.searches
    model, settings = shipping.located(order.model, order.settings, order.registry)
    order = evolve(order, model=model, settings=settings, named=None if model is order.model else order.model)
    with _output_folder(order) as out, Stage(order, last).opened(out) as final:
        with final.stoppable():
            final.prepare()
            start = None
            for search in earlier:
                start = _search_before(final, search, start)
            final.search(start)
        result = final.save()
    if order.applied and result.outcome.best:
        _compare(order.applied, result)
    return result


def _compare(applied: StoredRecipe, result: Result) -> None:
    made = read_recipe(result.folder / folder.RECIPE)
    if made.model_digest == applied.model_digest:
        log.info("The model is the same, byte for byte, as the one that the recipe came with.")
    elif made.source_digest == applied.source_digest:
        log.warning("The model differs from the recipe's own: the data, settings or versions are others.")


def _search_before(final: Stage, search: Search, start: ModelReference | None) -> ModelReference | None:
    """Runs an earlier search unless it is finished, and returns what the next one starts from."""
    name, out = search.space.name, final.place / folder.STAGES / search.space.name
    if not folder.is_finished(out):
        log.info("First, %s.", name)
        ledger.record(final.place, [out.parent])
        with _order_before(final, search) as order, Stage(order, search).opened(out) as stage:
            with stage.stoppable():
                stage.prepare()
                stage.search(start)
            if stage.save().status == "interrupted":
                raise KeyboardInterrupt
        log.info("Then, %s.", final.job.space)
    result = read_result(out, final.order.registry)
    found = result.outcome
    shown = {name: getattr(found, name) for name in fields_dict(EarlierSearch) if name != "folder"}
    final.facts.stages.append(EarlierSearch(**shown, folder=out.relative_to(final.place).as_posix()))
    if result.path:
        return ModelReference(found.backend, result.path.absolute(), read_recipe(out / folder.RECIPE).stages)
    if final.order.settings.amount:
        raise Stopped("fell_short")
    log.warning("No %s was both accurate and better, so %s starts from the original.", name, final.job.space)
    return start


@contextlib.contextmanager
def _order_before(final: Stage, search: Search) -> Iterator[Order]:
    """The order for an earlier search. It gets the spooled data, since a source may not be readable twice."""
    assert final.facts.limits is not None
    job, seconds_left = final.job, final.clock.deadline - time.monotonic()
    settings = plan.settings_before(search, final.order, final.facts.limits.allowed_loss, seconds_left)
    metric = settings.metric or (suggested_metric(job) if settings.eval_fn is None else None)
    with contextlib.ExitStack() as opened:
        data, calib = (
            opened.enter_context(contextlib.closing(Spool(path))) if path.exists() else None
            for path in (job.spool("data"), job.spool("calib"))
        )
        settings = evolve(settings, data=data, calib=calib, metric=metric)
        order = evolve(final.order, settings=settings, searches=[search], lent=shipping.gathered(job))
        yield evolve(order, shows_shares=final.facts.loss_set_by == "max_loss")


@contextlib.contextmanager
def _output_folder(order: Order) -> Iterator[Path]:
    """Gives `out`, or a temporary folder that an error removes. Says what to do if it cannot be written."""
    given = order.settings.out
    if given is None and order.settings.resume:
        raise InputError("To resume, give `out`: the folder of the run.")
    out = Path(tempfile.mkdtemp(prefix="lpcore-") if given is None else given)
    try:
        yield out
    except BaseException as error:
        if given is None:
            shutil.rmtree(out, ignore_errors=True)
        if not isinstance(error, OSError) or error.errno is None:
            raise
        path, place = Path(error.filename or out).absolute(), out.absolute()
        if not (path.is_relative_to(place) or place.is_relative_to(path)):
            raise
        cure = "Make room" if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else "Mend that"
        raise InputError(
            f"The output folder {out} cannot be written: {error.strerror or error}. "
            f"{cure} or choose another --out; --resume goes on from the finished trials."
        ) from error
