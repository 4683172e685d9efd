"""The `pruning` section, as settings of `lpcore prune`."""

from typing import Any

from lpcore_compat.schema import Entry

DEFAULTS = {"initial_sparsity": 0.0, "start_epoch": 0, "end_epoch": 4, "frequency": 2}
DEFAULT_SPARSITY = 0.5
RENAMED = {"init_sparsity": "initial_sparsity", "method": "granularity"}


def _stated(section: Entry) -> dict[str, Any]:
    keys = ("init_sparsity", "start_epoch", "frequency", "method")
    found = {RENAMED.get(key, key): section.get(key) for key in keys if section.find(key)}
    if (end := section.find("end_epoch")) and len(epochs := end.take()) == 3:
        end.warn(f"is read as epochs {epochs[0]} to {epochs[1]}, in steps of {epochs[2]}.")
        return found | {"start_epoch": epochs[0], "end_epoch": epochs[1], "frequency": epochs[2]}
    return found | ({"end_epoch": end.value[0]} if end else {})


def _check(section: Entry, schedule: dict[str, Any], sparsity: float) -> None:
    if schedule["start_epoch"] > schedule["end_epoch"]:
        raise section.error(f"starts in epoch {schedule['start_epoch']}, after its end_epoch. Correct one.")
    if schedule["initial_sparsity"] > sparsity > 0:
        raise section.error("has an init_sparsity above its target_sparsity. Correct one.")


def translate(section: Entry) -> dict[str, Any]:
    """The settings for the section.

    A policy takes what it leaves out from the section, and with no names it takes the 4-D weights, as iLiT did.
    """
    section.used = True
    schedule, sparsity = DEFAULTS | _stated(section), section.get("target_sparsity", default=DEFAULT_SPARSITY)
    _check(section, schedule, sparsity)
    sites: list[dict[str, Any]] = [{"pattern": "*", "option": "dense"}]
    policies = section.find("magnitude")
    last_epoch, targets = schedule["end_epoch"], []
    for policy in (policies and policies.entries.values()) or [Entry(section.origin, None, "")]:
        policy.used = True
        own, target = _stated(policy), policy.get("target_sparsity", default=sparsity)
        _check(policy, schedule | own, target)
        last_epoch = max(last_epoch, own.get("end_epoch", 0))
        targets.append(target)
        names = [{"name": name.removesuffix(".weight")} for name in policy.get("weights", default=())]
        wish = {"option": f"{target:g}" if target else "dense"} | own
        sites += [selector | wish for selector in names or [{"op_type": "Conv"}]]
    if not any(targets):
        raise section.error("prunes nothing. Give it a target_sparsity above 0.")
    if last_epoch > schedule["end_epoch"]:  # training goes on until the last policy is done
        sites[1:] = [{"end_epoch": schedule["end_epoch"]} | site for site in sites[1:]]
    return {
        "sparsity": sparsity or max(targets),
        "sites": sites,
        "set": {"pruning": schedule | {"end_epoch": last_epoch}},
    }
