"""What must stay the same for a run to be resumed."""

from collections.abc import Mapping
from typing import Any

import attrs

from lpcore import files, usercode
from lpcore.config.options import Options
from lpcore.config.settings import FUNCTIONS, MAY_CHANGE, ROLES, Settings, flag
from lpcore.config.values import plain
from lpcore.data.fingerprint import Fingerprint
from lpcore.errors import InputError
from lpcore.measure.job import Job
from lpcore.process import machine


def identity(
    job: Job, given: Settings, chosen: Options, model_digest: str, data: Mapping[str, Fingerprint]
) -> dict[str, Any]:
    """The journal's header. `chosen` are the plugins' options, with their paths as they are stored."""
    settings = attrs.asdict(given, recurse=False) | {"threads": job.runtime.threads}
    names = [name for name in settings if name not in (*MAY_CHANGE, *ROLES)]
    kept = {name: (usercode.identity if name in FUNCTIONS else plain)(settings[name]) for name in names}
    if given.ratio and not given.quantize:  # no answer depends on which, so another ratio reuses the curves
        kept["ratio"] = "given"
    kept["set"] = {f"{o}.{k}": str(v) for o, values in chosen.items() for k, v in values.items()}
    contents = {"model": model_digest, "companions": files.digest([job.companions]), "data": plain(data)}
    return {"space": job.space, **contents, "settings": kept}


def as_begun(job: Job, before: Mapping[str, Any] | None) -> Job:
    """The job with the threads that it began on, if those were all CPUs, as was the default of format version 1."""
    threads = before["settings"].get("threads") if before else None
    if job.settings.threads is None and threads == machine.cpu_limit() != job.runtime.threads:
        return attrs.evolve(job, settings=attrs.evolve(job.settings, threads=threads))
    return job


def check_same(before: Mapping[str, Any], now: Mapping[str, Any], *, order_matters: bool) -> None:
    differences = ["the model's content differs"] if before["model"] != now["model"] else []
    if before.get("companions", now["companions"]) != now["companions"]:  # an earlier version has none
        differences.append("the files beside the model differ")
    if before["space"] != now["space"]:
        differences.append(f"it is a run of {before['space']}, and not of {now['space']}")
    if before.get("on_gpu", False) != now["on_gpu"]:
        differences.append(f"it began with{'out' * now['on_gpu']} a GPU")
    for role in ROLES:
        old, new = before["data"].get(role), now["data"].get(role)
        if (old is None) != (new is None):
            differences.append(f"{flag(role)} was {'not ' if old is None else ''}given before")
        elif old and old["content"] != new["content"]:
            counts = f"{old['samples']} samples before, {new['samples']} now"
            differences.append(f"{flag(role)} differs ({counts})")
        elif old and order_matters and old["order"] != new["order"]:
            differences.append(f"{flag(role)} comes in another order")
    # An earlier version lacks the newer settings, whose default is None.
    for name, value in now["settings"].items():
        if (old := before["settings"].get(name)) == value:
            continue
        if name != "device_facts":
            differences.append(f"{flag(name)} was {old!r} and is now {value!r}")
        elif old and value:
            differences.append(
                f"the device differs in its {', '.join(k for k in value if old.get(k) != value[k])}"
            )
        else:
            differences.append(f"--device was {'not ' if old is None else ''}given before")
    if causes := "; ".join(differences):
        raise InputError(f"This run cannot be resumed: {causes}. Undo that, or use --overwrite.")
