"""The output folder: who may write to it, and how a new run takes an old one's place."""

import contextlib
import filecmp
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import filelock

from lpcore.errors import InputError
from lpcore.output import journal, ledger

RESULT, RECIPE, TRIALS, JOURNAL = "result.json", "recipe.json", "trials.jsonl", "journal.jsonl"
REPORT = "report.html"
WORK, CLOSEST, TRAINED, STAGES, FRONTIER = "work", "closest", "trained", "stages", "frontier"
ROUTES = "routes"
LOCK, REPLACEMENT, READY, TRASH = ".lpcore.lock", ".replacement", ".replacement-ready", ".lpcore-trash"
OLD_REMAINS, WORK_MARK = ".old-remains", ".lpcore"
RECORDS = (RECIPE, TRIALS, REPORT, JOURNAL, RESULT)
RESERVED = (*RECORDS, WORK, CLOSEST, TRAINED, STAGES, FRONTIER)


def _result(folder: Path) -> dict[str, object]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / RESULT).read_text(encoding="utf-8")))
    return {}


def model_files(folder: Path) -> list[Path]:
    """What a finished run saved as its model."""
    names = _result(folder).get("files")
    return [path for path in folder.iterdir() if isinstance(names, list) and path.name in names]


def companions(folder: Path) -> list[str]:
    """What a finished run put beside its model."""
    names = _result(folder).get("companions")
    return list(map(str, names)) if isinstance(names, list) else []


def is_finished(folder: Path) -> bool:
    return _result(folder).get("status") not in (None, "interrupted")


def remove_work(place: Path) -> None:
    """Removes a run's `work`. It is renamed first, so that a kill leaves all of it or none."""
    shutil.rmtree(place / TRASH, ignore_errors=True)
    if (place / WORK / WORK_MARK).exists():
        shutil.rmtree((place / WORK).rename(place / TRASH))


def _written(place: Path) -> set[Path]:
    """What the ledger lists. A folder of format version 1 has none, and its own records say what it wrote."""
    if (place / ledger.LEDGER).exists():
        return ledger.recorded(place)
    result = _result(place)
    if not (journal.header(place / JOURNAL) or {"format_version", "status"} <= result.keys()):
        return set()
    trades = result.get("frontier")
    trials = [f"trial-{trade['trial']}" for trade in trades] if isinstance(trades, list) else []
    wholes = [*model_files(place), *(path for path in place.glob(f"{FRONTIER}/*") if path.name in trials)]
    names = [*RECORDS, *([FRONTIER] if trials else [])]
    if (place / TRAINED / "path.json").exists():
        wholes += [place / TRAINED / "path.json", *(place / TRAINED).glob("model*")]
        names.append(TRAINED)
    if any(map(_written, place.glob(f"{STAGES}/*"))):
        names.append(STAGES)
    return {*(place / name for name in names), *(path for whole in wholes for path in ledger.tree(whole))}


def _strangers(out: Path) -> list[Path]:
    """What the user has put where a run would write."""
    if (out / READY).exists():
        return []
    work = out / WORK
    is_work_ours = work.is_dir() and ((work / WORK_MARK).exists() or not any(work.iterdir()))
    ours = _written(out) | ({work} if is_work_ours else set())
    taken = (path for path in out.iterdir() if path.name in RESERVED or path.name.startswith("model."))
    return sorted(path for path in taken if path not in ours)


def _clear(place: Path) -> None:
    """Removes a run with its earlier stages, and leaves whatever else lies among them."""
    ledger.record(place, _written(place))
    if place / STAGES in ledger.recorded(place):
        for stage in filter(_written, list(place.glob(f"{STAGES}/*"))):
            _clear(stage)
            (stage / LOCK).unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                stage.rmdir()
    remove_work(place)
    for path in list(place.iterdir()):
        ledger.remove(place, path.name)
    (place / ledger.LEDGER).unlink()


def _swap_in(out: Path) -> None:
    """Moves a finished replacement up. After a kill at any step, doing it again completes it."""
    ready = out / READY
    if (ready / OLD_REMAINS).exists():
        _clear(out)
        (ready / OLD_REMAINS).unlink()
    for path in sorted(ready.iterdir(), key=lambda path: path.name == RESULT):
        ledger.merge(path, out / path.name)
    ready.rmdir()


class OutputFolder:
    def __init__(self, out: Path, *, resume: bool, overwrite: bool) -> None:
        self.out = out
        if (out / READY).exists():
            _swap_in(out)
        replacement = out / REPLACEMENT
        holds_run = (out / JOURNAL).exists() or (out / RESULT).exists()
        if holds_run and not (resume or overwrite):
            if not is_finished(out):
                raise InputError(f"{out} holds an unfinished run. Add --resume to go on, or --overwrite.")
            raise InputError(f"{out} holds a finished run. Choose another --out, or add --overwrite.")
        if overwrite or not (replacement / JOURNAL).exists():
            shutil.rmtree(replacement, ignore_errors=True)
        self.path = replacement if (overwrite and holds_run) or replacement.exists() else out
        """Where this run writes. An old run stays whole beside it until this one is complete."""
        self.work = self.path / WORK
        self.path.mkdir(exist_ok=True)
        self._clear_unless_begun()
        ledger.record(self.path, [*_written(self.path), *(self.path / name for name in RECORDS)])
        self.work.mkdir(exist_ok=True)
        (self.work / WORK_MARK).touch()

    def protect(self, inputs: Iterable[Path]) -> None:
        """Refuses to run where finishing would replace one of the user's own inputs."""
        doomed = {path.resolve() for path in _written(self.out) if not path.is_dir()}
        stages = (self.out / STAGES).resolve()
        for path in inputs:
            if not doomed.isdisjoint(ledger.tree(path.resolve())) or path.resolve().is_relative_to(stages):
                raise InputError(f"{path} lies in the output folder, and would be replaced. Change --out.")

    def is_users(self, name: str) -> bool:
        """Whether something that lpcore did not write has this name, or keeps a file from having it."""
        path, ours = self.out / name, _written(self.out)
        return (os.path.lexists(path) and path not in ours) or (
            path.parent.is_file() and path.parent not in ours
        )

    def make_room(self, companions: Mapping[str, Path]) -> None:
        """Refuses to run where the model's companions would meet other files of their names."""
        for name in filter(self.is_users, companions):
            if not (
                (self.out / name).is_file() and filecmp.cmp(self.out / name, companions[name], shallow=False)
            ):
                raise InputError(
                    f"{self.out} holds another {name} than the model's. Move it, or change --out."
                )

    def finish(self) -> None:
        remove_work(self.path)
        if self.path != self.out:
            (self.path / OLD_REMAINS).touch()
            self.path.rename(self.out / READY)
            _swap_in(self.out)
            self.path = self.out

    def close(self) -> None:
        """Tidies the folder, so that a run which recorded nothing leaves nothing."""
        if not self.path.exists():
            return
        self._clear_unless_begun()
        ledger.forget_missing(self.path)
        if self.path != self.out and not (self.path / JOURNAL).exists():
            shutil.rmtree(self.path)

    def _clear_unless_begun(self) -> None:
        if (self.path / JOURNAL).exists():
            return
        remove_work(self.path)
        if not (self.path / RESULT).exists():
            _clear(self.path)


@contextlib.contextmanager
def claim(out: Path, *, resume: bool, overwrite: bool) -> Iterator[OutputFolder]:
    if out.is_dir() and (strangers := _strangers(out)):
        name = strangers[0].name
        raise InputError(
            f"{out} holds a {name} that is no run of lpcore's. Move it, or choose another --out."
        )
    existed = out.exists()
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(out / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another run is using {out}. Wait for it, or choose another --out.") from None
    try:
        with lock:
            folder = OutputFolder(out, resume=resume, overwrite=overwrite)
            try:
                yield folder
            finally:
                with contextlib.suppress(OSError):  # on a full disk, the run's own error says so
                    folder.close()
    finally:
        if not (out / JOURNAL).exists():
            with contextlib.suppress(OSError):
                (out / LOCK).unlink(missing_ok=True)
                if not existed:
                    out.rmdir()
