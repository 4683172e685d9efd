import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

from benchmarks import environments
from benchmarks.hub.cases import BUILT, CASES
from benchmarks.paths import CACHE
from benchmarks.suite import serve


def _node_project() -> Path:
    if not ((folder := CACHE / "environments" / "node") / "node_modules").exists():
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(__file__).parent / "package.json", folder)
        subprocess.run(["npm", "install", "--ignore-scripts"], cwd=folder, check=True)
    return folder


def measure(name: str, scratch: Path) -> dict[str, Any]:
    case, variables = CASES[name], environments.variables() | {"NODE_PROJECT": str(_node_project())}
    steps = [("hub" if case.needs_torch else "light", "tuning"), ("optimum", "libraries")]
    for environment, module in [("optimum", "cases")] * (case.model == BUILT) + steps:
        command = [environments.python(environment), "-m", f"benchmarks.hub.{module}", name, scratch]
        subprocess.run(command, env=variables, check=True)
    result = json.loads((scratch / "out" / "result.json").read_bytes())
    kept = {key: result[key] for key in ("status", "metric", "trials", "seconds", "baseline", "best")}
    return kept | {"library": json.loads((scratch / "scores.json").read_bytes())}


serve(measure)
