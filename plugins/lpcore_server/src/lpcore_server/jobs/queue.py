"""Runs the jobs one at a time, since timings need the machine to themselves."""

import contextlib
import logging
import re
import shutil
import sqlite3
import subprocess
import threading
import time
from collections.abc import Iterator
from typing import Any

import yaml

from lpcore import InputError
from lpcore_server import installed
from lpcore_server.catalogue import Catalogue
from lpcore_server.errors import Conflict
from lpcore_server.guards import settings as guard
from lpcore_server.jobs import launch, naming
from lpcore_server.jobs.folder import JobFolder, figures_in, last_error
from lpcore_server.records import Job
from lpcore_server.store import Store
from lpcore_server.workspace import Workspace

GRACE_SECONDS = 15  # for an interrupted job to write its report
CONCLUDED, BAD_INPUT = (0, 3), 2  # exit codes

log = logging.getLogger(__name__)


class Queue:
    """The database is the queue. A job that it calls running when the server starts goes first, unless cancelled."""

    def __init__(self, workspace: Workspace, store: Store, catalogue: Catalogue, limit: int) -> None:
        self._workspace, self._jobs, self._catalogue, self._limit = workspace, store.jobs, catalogue, limit
        self._changed = threading.Condition(store.lock)
        self._current: str | None = None
        self._cancelled = self._closing = False
        for job in self.waiting():
            if job.is_stopping:
                self._end_cancelled(job.id)

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        thread = threading.Thread(target=self._work, daemon=True)
        thread.start()
        try:
            yield
        finally:
            with self._changed:
                self._closing = True
                self._changed.notify()
            thread.join()

    def waiting(self) -> list[Job]:
        """In the order in which they will end."""
        return sorted(
            (job for job in self._jobs.all() if job.is_active), key=lambda job: job.state != "running"
        )

    def add(self, job: Job) -> Job:
        with self._changed:
            self._check_sources(job)
            self._changed.notify()
            job.name = naming.unique(job.name, (other.name for other in self._jobs.all()))
            return self._jobs.save(job)

    def cancel(self, id: str) -> Job:
        with self._changed:
            if not (job := self._jobs.get(id)).is_active:
                raise Conflict(f"The job cannot be cancelled, since it is already {job.state}.")
            if id != self._current:
                return self._end_cancelled(id)
            self._cancelled = True
            return self._update(id, is_stopping=True)

    def resume(self, job: Job, settings: dict[str, Any]) -> Job:
        with self._changed:
            self._check_sources(job)
            self.check_unused(f"jobs/{job.id}")  # its model may be replaced
            self._changed.notify()
            return self._update(
                job.id, state="queued", settings=settings, ended=None, error=None, has_bad_input=False
            )

    def check_unused(self, folder: str) -> None:
        for job in self.waiting():
            if folder in job.sources:
                raise Conflict(f"The job {job.name!r} still needs these files. Cancel it first.")

    def _check_sources(self, job: Job) -> None:
        for source in job.sources:
            kind, _, id = source.partition("/")
            if not (self._workspace.root / source).exists():
                raise Conflict(
                    "A file that the job needs was deleted. Edit a copy of the job, and choose another."
                )
            if kind == "jobs" and (maker := self._jobs.get(id)).is_active:
                raise Conflict(f"The job {maker.name!r} is still working on that model. Wait for it to end.")

    def delete(self, id: str) -> None:
        with self._changed:
            if (job := self._jobs.get(id)).is_active:
                raise Conflict(f"The job is {job.state}. Cancel it first.")
            self.check_unused(f"jobs/{job.id}")
            self._jobs.delete(job.id)
        shutil.rmtree(JobFolder(self._workspace, job).path, ignore_errors=True)

    def _update(self, id: str, **changes: Any) -> Job:
        with self._changed:
            return self._jobs.save(self._jobs.get(id).model_copy(update=changes))

    def _end_cancelled(self, id: str) -> Job:
        folder = JobFolder(self._workspace, self._jobs.get(id))
        ending = {"state": "cancelled"} | self._kept(folder)
        return self._update(id, **ending, is_stopping=False, ended=time.time())

    def _kept(self, folder: JobFolder) -> dict[str, Any]:
        """The ending that a job had before it was resumed, since lpcore keeps that result until it has another."""
        result = folder.restore_result()
        return self._finished(folder, result) if result else {}

    def _finished(self, folder: JobFolder, result: dict[str, Any]) -> dict[str, Any]:
        return {
            "state": "finished",
            "status": result.get("status", "converted"),
            "figures": figures_in(result),
            "output": result["model"] and self._workspace.reference(folder.out / result["model"]),
        }

    def _work(self) -> None:
        while not self._closing:
            try:
                self._take_next()
            except Exception:  # a full disk, say, must not end the queue
                log.exception("The queue failed, and will try again.")
                time.sleep(5)

    def _take_next(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._closing or self.waiting())
            if self._closing:
                return
            job = self.waiting()[0]
            undone = dict.fromkeys(("status", "figures", "output"))
            job = self._update(job.id, state="running", started=time.time(), runs=job.runs + 1, **undone)
            self._current, self._cancelled = job.id, False
        folder = JobFolder(self._workspace, job)
        try:
            ending = self._run(job, folder)
        except Exception as error:  # or this job would be tried for ever
            if not (is_refusal := isinstance(error, InputError)):
                log.exception("The job %s could not be run.", job.id)
            ending = {
                "state": "failed",
                "error": self._workspace.shorten(str(error)),
                "has_bad_input": is_refusal,
            }
        folder.tidy()
        with self._changed:
            self._current = None
            if ending["state"] != "finished" and self._cancelled:
                self._end_cancelled(job.id)
            elif ending["state"] == "finished" or not self._closing:
                ending |= self._kept(folder) if ending["state"] == "failed" else {}
                self._update(job.id, **ending, is_stopping=False, ended=time.time())

    def _run(self, job: Job, folder: JobFolder) -> dict[str, Any]:
        folder.path.mkdir(exist_ok=True)
        folder.config.write_text(
            yaml.safe_dump(guard.for_lpcore(job.settings, self._catalogue, self._workspace))
        )
        if other := installed.config_format_of(folder.config):  # whose meaning was not checked
            raise InputError(f"A value makes the settings look like a config file of {other}. Change it.")
        errand = folder.errand(self._limit)
        with folder.answer.open("wb") as output, folder.log_file.open("ab") as errors:
            if job.runs > 1:
                errors.write(b"Resuming the job.\n")
                errors.flush()
            start = errors.tell()
            with launch.start(errand, folder.path, self._workspace, (output, errors)) as child:
                code = self._wait(child, job)
        if code not in CONCLUDED or not (result := folder.result()):
            error = last_error(folder.log(start), code)
            # To lpcore, a full disk is bad input too, but one that it says can be resumed.
            is_final = code == BAD_INPUT and not re.search("--resume|Make room", error)
            return {"state": "failed", "error": error, "has_bad_input": is_final}
        return self._finished(folder, result)

    def _wait(self, child: "subprocess.Popen[bytes]", job: Job) -> int:
        """Counts the job's time as it passes, so that a killed server loses at most a second of it."""
        assert child.stdin is not None
        start = counted = time.monotonic()
        while child.poll() is None and not (self._cancelled or self._closing):
            time.sleep(0.05)
            if (now := time.monotonic()) > counted + 1:
                counted = now
                with contextlib.suppress(sqlite3.Error):  # a full disk, which the job will report
                    self._update(job.id, seconds=job.seconds + now - start)
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            if child.poll() is None:
                child.stdin.write(b"\n")
            child.wait(GRACE_SECONDS)
        child.kill()
        self._update(job.id, seconds=job.seconds + time.monotonic() - start)
        return child.wait()
