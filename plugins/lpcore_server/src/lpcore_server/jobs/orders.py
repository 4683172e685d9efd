"""From a request to a job that is safe to run."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lpcore import InputError
from lpcore_server import installed
from lpcore_server.catalogue import Catalogue, Field
from lpcore_server.errors import Invalid
from lpcore_server.guards import models
from lpcore_server.guards import settings as guard
from lpcore_server.jobs import inspection, naming, validation
from lpcore_server.records import Job, Order
from lpcore_server.store import Store
from lpcore_server.workspace import Workspace, new_id

SERVERS_OWN = ("out", "resume", "overwrite")
INT8 = "runtime.int8"


def accept(order: Order, catalogue: Catalogue, workspace: Workspace, store: Store) -> Job:
    """Raises `Invalid`, with every faulty field."""
    if order.command not in (commands := [*catalogue.spaces, "convert"]):
        raise InputError(f"The command must be one of {', '.join(commands)}, and not {order.command!r:.80}.")
    settings, faults, backends, model_name = guard.flatten(order.settings), {}, [], ""
    try:
        backends = installed.backends_for(_model(order.model, workspace, store))
        model_name = naming.of_model(order.model, store)
    except InputError as error:
        faults["model"] = str(error)
    try:
        settings |= _from_config(order.config, settings, catalogue, workspace) if order.config else {}
    except InputError as error:
        faults["config"] = str(error)
    faults |= validation.faults(order.command, settings, backends, catalogue, workspace)
    needs_data = catalogue.spaces.get(order.command, {}).get("changes_weights") or _switch(
        settings, "quantize"
    )
    if needs_data and settings.keys().isdisjoint({"data", "calib"}) and "config" not in faults:
        faults["data"] = "There is nothing to measure accuracy on. Give --data."
    # To lpcore, `quantize` only adds a search before this one, which tries INT8 by itself.
    stays_float = order.command == "runtime" and _switch(settings, "quantize") is False
    if stays_float and INT8 in catalogue.fields and str(settings.setdefault(INT8, "off")).lower() != "off":
        faults[INT8] = f"--quantize is no, which keeps the weights in float. Leave out {INT8}."
    if faults:
        raise Invalid(faults)
    return Job(
        id=new_id(),
        name=order.name.strip() or naming.default(model_name, order.command, settings),
        has_own_name=bool(order.name.strip()),
        command=order.command,
        model=order.model,
        settings=settings,
        created=time.time(),
    )


def with_budgets(
    job: Job, budgets: Mapping[str, Any], catalogue: Catalogue, workspace: Workspace
) -> dict[str, Any]:
    """A job's settings with other budgets. An empty one is lifted."""
    if faults := validation.faults(job.command, guard.flatten(budgets), [], catalogue, workspace):
        raise Invalid(faults)
    return guard.flatten({**job.settings, **budgets})


def _switch(settings: Mapping[str, Any], name: str) -> bool | None:
    return validation.TRUTH.get(str(settings.get(name)).lower())


def _model(reference: str, workspace: Workspace, store: Store) -> Path:
    """The path by which to ask who takes it. The server itself looks into no upload."""
    if not reference:
        raise InputError("Choose or upload a model.")
    model = workspace.input(reference)
    if reference.startswith("jobs/") and reference not in (job.output for job in store.jobs.all()):
        raise InputError(f"{reference!r:.200} is not the model that a job made. See the job's `output`.")
    if reference.startswith("library") and workspace.library:
        for path in installed.companions(model).values():
            if not path.resolve().is_relative_to(workspace.library):
                raise InputError(
                    f"{path.name!r} belongs to the model, but lies outside the library. Copy it in."
                )
    if not reference.startswith("uploads/"):
        return model
    if not (model.suffix.lower() in models.SUFFIXES and model.is_file()):
        raise models.refuse_other_kind(model.name)
    return Path(f"model{model.suffix.lower()}")


def _from_config(
    config: str, given: Mapping[str, Any], catalogue: Catalogue, workspace: Workspace
) -> dict[str, Any]:
    """The settings of a config file that the request does not override."""
    settings = {}
    for name, value in guard.flatten(inspection.config_settings(workspace.input(config), workspace)).items():
        field = catalogue.field(name)
        short_name = name.rpartition(".")[2] if field and field.flag else name
        if given.keys().isdisjoint({name, short_name}) and name not in SERVERS_OWN:
            settings[name] = _as_reference(field, value, config, workspace)
    return settings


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
