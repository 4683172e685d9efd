"""Writes a pruned network as its backend's ordinary file."""

from pathlib import Path

from lpcore import SpaceRequest
from lpcore.conversion.export import export
from lpcore.pruning.shim import Network, Prunable

EXAMPLES = 2


def save(backend: Prunable, network: Network, request: SpaceRequest, folder: Path) -> Path:
    examples = request.samples[:EXAMPLES]
    path = export(network.model, None, examples, folder / "model", backend.load, request.progress).path
    network.save_weights(folder)
    return path
