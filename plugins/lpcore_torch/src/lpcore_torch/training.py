"""Hands a module to the user's `train_fn`, seeded and on the best device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map_only


@contextmanager
def _on_best_device(module: nn.Module) -> Iterator[None]:
    """Keeps the module on the GPU, if there is one.

    Tensors are moved there and back, so a `train_fn` that was written for the CPU works as it is.
    """
    if not torch.cuda.is_available():
        yield
        return
    homes: list[torch.device] = []

    def there(_: nn.Module, *given: Any) -> Any:
        homes[:] = [leaf.device for leaf in tree_leaves(given) if isinstance(leaf, torch.Tensor)]
        return tree_map_only(torch.Tensor, torch.Tensor.cuda, given)

    def back(_: nn.Module, inputs: Any, output: Any) -> Any:
        return tree_map_only(torch.Tensor, lambda tensor: tensor.to(*homes[:1]), output)

    with module.register_forward_pre_hook(there, with_kwargs=True), module.register_forward_hook(back):
        module.cuda()
        yield


def run_train_fn(module: nn.Module, train_fn: Callable[[Any], Any], seed: int) -> None:
    """Trains the module with `train_fn`, and leaves it on the CPU, in evaluation mode."""
    with (
        _on_best_device(module),
        torch.random.fork_rng(range(torch.cuda.device_count())),
        torch.enable_grad(),
    ):
        torch.manual_seed(seed)
        returned = train_fn(module.train())
    if isinstance(returned, nn.Module) and module not in returned.modules():  # such as the best epoch's copy
        module.load_state_dict(returned.state_dict())
    module.cpu().eval()
