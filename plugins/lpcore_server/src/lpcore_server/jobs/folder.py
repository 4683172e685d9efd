"""A job's folder: what lpcore is given there, and what it leaves."""

import contextlib
import json
import re
import shutil
from pathlib import Path
from typing import Any

from lpcore_server.jobs.launch import STAGED, TEMPORARY, Errand
from lpcore_server.records import Figures, Job, Progress
from lpcore_server.workspace import Workspace

LOG_BYTES = 64_000
COUNTED = re.compile(r".+: (\d+) of (\d+), \d+ s left")


def last_error(log: str, code: int) -> str:
    if found := re.split(r"^Error: ", log, flags=re.MULTILINE)[1:]:
        return str(found[-1].strip())
    cause = "was killed, perhaps for lack of memory" if code == -9 else f"ended with code {code}"
    return f"The job's process {cause}. Its log may say more."


def progress_in(log: str) -> Progress:
    line = log.rstrip().rpartition("\n")[2]
    if counted := COUNTED.fullmatch(line):
        return Progress(text=line, done=int(counted[1]), total=int(counted[2]))
    return Progress(text=line or "Loading the model and the data")


def figures_in(result: dict[str, Any]) -> Figures | None:
    if not (best := result.get("best")):
        return None
    before = result["baseline"]
    return Figures(
        speedup=best["speedup"] and best["speedup"]["value"],
        times_smaller=best["size_bytes"] and before["size_bytes"] / best["size_bytes"],
        relative_loss=best["loss"] / abs(before["metric"])
        if before["metric"] and best["loss"] is not None
        else None,
    )


class JobFolder:
    def __init__(self, workspace: Workspace, job: Job) -> None:
        self._workspace, self._job = workspace, job
        self.path = workspace.jobs / job.id
        self.out = self.path / "out"
        self.config, self.log_file = self.path / "settings.yaml", self.path / "log.txt"
        self.answer = self.path / "answer.json"

    def errand(self, upload_limit: int) -> Errand:
        """It is as right for a first run as for a later one."""
        job, converted = self._job, ""
        if job.command == "convert":
            converted = str(self.out / f"model.{job.settings.get('via', 'onnx')}")
        where = ["--overwrite", "--out", converted] if converted else ["--resume", "--out", str(self.out)]
        return Errand(
            ["lpcore", job.command, "--json", "--config", str(self.config), *where],
            str(self._workspace.input(job.model)),
            upload_limit if job.model.startswith("uploads/") else 0,
            converted,
        )

    def log(self, start: int = 0) -> str:
        with contextlib.suppress(OSError), self.log_file.open("rb") as file:
            file.seek(max(start, self.log_file.stat().st_size - LOG_BYTES))
            return self._workspace.shorten(file.read().decode(errors="replace"))
        return ""

    def result(self) -> dict[str, Any] | None:
        with contextlib.suppress(OSError, ValueError):
            result = dict(json.loads(self.answer.read_bytes()))
            if "path" in result:  # a conversion
                result["model"] = Path(result.pop("path")).name
            return result
        return None

    def restore_result(self) -> dict[str, Any] | None:
        """Makes the output folder's result the job's again, if it is of a search that ended."""
        with contextlib.suppress(OSError, ValueError):
            content = (self.out / "result.json").read_bytes()
            if json.loads(content)["status"] != "interrupted":
                self.answer.write_bytes(content)
                return self.result()
        return None

    def trials(self) -> list[dict[str, Any]]:
        trials = []
        with contextlib.suppress(OSError, ValueError):  # no trial yet, or half of a line
            for line in (self.out / "trials.jsonl").read_bytes().splitlines():
                trials.append({key: value for key, value in json.loads(line).items() if key != "recipe"})
        return trials

    def _below(self, tops: list[Path]) -> list[Path]:
        return sorted(path for top in tops for path in (top, *top.rglob("*")) if path.is_file())

    def outputs(self) -> list[Path]:
        tops = self.out.glob("*")
        return self._below([path for path in tops if path.name != "work" and not path.name.startswith(".")])

    def model_files(self) -> list[Path]:
        """The model with its weights, settings and companions. A conversion writes nothing else."""
        result = self.result() or {}
        names = {*result.get("files", ()), *result.get("companions", ())}
        return self._below([self.out / name for name in names]) if names else self.outputs()

    def tidy(self) -> None:
        for name in (STAGED, TEMPORARY):
            shutil.rmtree(self.path / name, ignore_errors=True)
