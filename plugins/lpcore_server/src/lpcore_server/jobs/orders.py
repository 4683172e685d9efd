"""From a request to a job that is safe to run."""

import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from lpcore import InputError
from lpcore_server.catalogue import Catalogue, Field
from lpcore_server.guards import models
from lpcore_server.guards import settings as guard
from lpcore_server.jobs import launch
from lpcore_server.jobs.folder import last_error
from lpcore_server.records import Job, Order
from lpcore_server.store import Store
from lpcore_server.workspace import Workspace, new_id

CONFIG_SECONDS = 60
SERVERS_OWN = ("out", "resume", "overwrite")


def accept(order: Order, catalogue: Catalogue, workspace: Workspace, store: Store) -> Job:
    if order.command not in (commands := [*catalogue.spaces, "convert"]):
        raise InputError(f"The command must be one of {', '.join(commands)}, and not {order.command!r:.80}.")
    model = workspace.input(order.model)
    if order.model.startswith("uploads/") and not (
        model.suffix.lower() in models.SUFFIXES and model.is_file()
    ):
        raise models.refuse_other_kind(model.name)
    if order.model.startswith("jobs/") and order.model not in (job.output for job in store.jobs.all()):
        raise InputError(f"{order.model!r:.200} is not the model that a job made. See the job's `output`.")
    settings = guard.flatten(order.settings)
    if order.config:
        for name, value in _read_config(workspace.input(order.config), workspace).items():
            field = catalogue.field(name)
            short_name = name.rpartition(".")[2] if field and field.flag else name
            if settings.keys().isdisjoint({name, short_name}) and name not in SERVERS_OWN:
                settings[name] = _as_reference(field, value, order.config, workspace)
    guard.for_lpcore(settings, catalogue, workspace)
    if catalogue.spaces.get(order.command, {}).get("changes_weights") and not settings.keys() & {
        "data",
        "calib",
    }:
        raise InputError("There is nothing to measure accuracy on. Give data.")
    return Job(
        id=new_id(),
        name=order.name.strip() or model.name,
        command=order.command,
        model=order.model,
        settings=settings,
        created=time.time(),
    )


def _read_config(path: Path, workspace: Workspace) -> dict[str, Any]:
    """Through `lpcore config`, which knows every format that is installed."""
    with tempfile.TemporaryDirectory(dir=workspace.scratch) as name:
        answer, log = Path(name, "answer"), Path(name, "log")
        with (
            answer.open("wb") as output,
            log.open("wb") as errors,
            launch.start(["config", "--json", str(path)], Path(name), workspace, (output, errors)) as process,
        ):
            try:
                code = process.wait(CONFIG_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                raise InputError(f"{path.name} took too long to read. Check that it is a config.") from None
        if code:
            raise InputError(last_error(log.read_text("utf-8", "replace"), code))
        return guard.flatten(json.loads(answer.read_bytes()))


def _as_reference(field: Field | None, value: Any, config: str, workspace: Workspace) -> Any:
    if not field or field.type != "file":
        return value
    if field.many:
        items = guard.items_of(value)
        single = field.model_copy(update={"many": False})
        return items if len(items) != 1 else [_as_reference(single, items[0], config, workspace)]
    if (name := Path(str(value)).name) in field.choices:  # a preset, which lpcore also takes for one
        return name
    reference = workspace.reference(workspace.input(config).parent / str(value))
    try:
        workspace.path(reference or str(value))
    except InputError as error:
        raise InputError(
            f"The config file's {field.name} cannot be used: {error} "
            f"Upload the config and its files in one zip file, or choose the {field.name} yourself."
        ) from error
    return reference
