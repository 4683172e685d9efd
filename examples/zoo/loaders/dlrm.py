"""A DLRM, trained here on the Criteo sample."""

from __future__ import annotations

import numpy as np
import torch
from torch import nn

from benchmarks.metrics import Array
from benchmarks.paths import asset

DENSE, SPARSE, WIDTH, EPOCHS, BATCH = 13, 26, 64, 2, 100


def _mlp(*widths: int) -> list[nn.Module]:
    return [part for i in range(len(widths) - 1) for part in (nn.Linear(*widths[i : i + 2]), nn.ReLU())]


class Dlrm(nn.Module):
    def __init__(self, counts: list[int]) -> None:
        super().__init__()
        self.tables = nn.ModuleList(
            nn.EmbeddingBag(count, WIDTH, mode="sum", sparse=True) for count in counts
        )
        for table in self.tables.parameters():
            nn.init.uniform_(table, -0.05, 0.05)
        self.bottom = nn.Sequential(*_mlp(DENSE, 512, 256, WIDTH))
        features = len(counts) + 1
        self.register_buffer("pairs", torch.ones(features, features).tril(-1).flatten().nonzero()[:, 0])
        self.top = nn.Sequential(*_mlp(WIDTH + len(self.pairs), 512, 256, 1)[:-1])

    def forward(self, dense: torch.Tensor, sparse: torch.Tensor) -> torch.Tensor:
        x, offsets = self.bottom(dense.log1p()), torch.arange(sparse.size(0))
        columns = sparse.t().contiguous().unbind()
        rows = torch.stack(
            [x, *(table(ids, offsets) for table, ids in zip(self.tables, columns, strict=True))], 1
        )
        products = (rows @ rows.transpose(1, 2)).flatten(1)[:, self.pairs]
        return self.top(torch.cat([x, products], 1)).sigmoid()


def _batches(part: str) -> list[tuple[dict[str, Array], Array]]:
    table = np.loadtxt(asset(f"criteo/tiny_{part}_input.csv"), np.int64, delimiter=",")
    return [
        ({"dense": rows[:, 1 : DENSE + 1].astype(np.float32), "sparse": rows[:, DENSE + 1 :]}, rows[:, 0])
        for rows in np.array_split(table, len(table) // BATCH)
    ]


def trained() -> Dlrm:
    torch.manual_seed(0)
    train, test = _batches("train"), _batches("test")
    model = Dlrm((np.concatenate([feed["sparse"] for feed, _ in train + test]).max(0) + 1).tolist())
    optimizer = torch.optim.Adagrad(model.parameters(), 0.005)
    for feed, labels in train * EPOCHS:
        optimizer.zero_grad()
        clicks = model(*map(torch.from_numpy, feed.values()))[:, 0]
        nn.functional.binary_cross_entropy(clicks, torch.tensor(labels).float()).backward()
        optimizer.step()
    return model.eval()
