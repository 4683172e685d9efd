import json
import subprocess
from pathlib import Path

from benchmarks import environments
from benchmarks.hub.driver import SAMPLES
from benchmarks.suite import Figures, serve


def measure(name: str, scratch: Path) -> Figures:
    for environment, module in (("hub", "tuning"), ("optimum", "libraries")):
        command = [environments.python(environment), "-m", f"benchmarks.hub.{module}"]
        subprocess.run(
            [*command, name, str(SAMPLES[name]), scratch], env=environments.variables(), check=True
        )
    result = json.loads((scratch / "out" / "result.json").read_bytes())
    kept = {key: result[key] for key in ("metric", "baseline", "best")}
    return kept | {"library": json.loads((scratch / "scores.json").read_bytes())}


serve(measure)
