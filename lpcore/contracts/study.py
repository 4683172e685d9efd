"""The study, which answers questions about recipes, and the strategy, which asks them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, Protocol

from attrs import frozen

from lpcore.contracts.objective import Estimate
from lpcore.contracts.recipe import Amount, Layout, Recipe, SiteCost

NO_GAIN = Estimate.exact(0.0)


@frozen(kw_only=True)
class Measurement:
    """What a recipe costs. The defaults describe one that could not be built or run."""

    gain: Estimate = NO_GAIN
    """How many times better than the original on the objective; for `accuracy`, on the limited resource."""
    improves: bool = False
    """The gain is more than noise."""
    fits: bool = False
    """Within the limits on latency and size, and at the ratio if one is asked for."""
    removed: float | None = None
    """The share of multiply-adds that is gone, where a ratio is asked for."""
    objective: float | None = None
    size_bytes: int | None = None
    latency_ms: float | None = None
    speedup: Estimate | None = None
    error: str | None = None


@frozen(kw_only=True)
class Trial:
    """One full evaluation of a recipe."""

    number: int
    recipe: Recipe
    measurement: Measurement
    metric: float | None = None
    loss: float = math.inf
    """How much worse than the original, in the metric's units. Infinite for a failed trial."""
    divergence: float = math.inf
    """The recipe's probe."""
    accurate: bool = False
    """Within the limits on loss and on the metric, with no objection."""
    objection: str | None = None
    """Why it cannot be shipped though its score is within the limits."""
    passed: bool = False
    """Accurate, within the other limits and better than the original: it could be the result."""
    abandoned: bool = False
    """Stopped early as hopeless, so `metric` and `loss` are estimates."""
    error: str | None = None
    seconds: float = 0.0


class Study(Protocol):
    """Answers a strategy's questions about recipes.

    Answers are cached and journalled, so a question costs nothing the second time.

    A recipe that fails to build or run gets the worst possible answer. When the budget is spent, a question
    raises an exception that is not an `Exception` and that the strategy lets pass.
    """

    @property
    def layout(self) -> Layout: ...

    @property
    def seed(self) -> int: ...

    @property
    def allowed_loss(self) -> float:
        """The most that `Trial.loss` may be. Infinite when there is no limit."""

    @property
    def seeks_accuracy(self) -> bool:
        """Whether the most accurate passing trial wins, and not the one with the highest gain."""

    @property
    def keeps_improving(self) -> bool:
        """Whether to go on past a passing trial, since the user set a timeout or seeks accuracy."""

    @property
    def original_fits(self) -> bool:
        """Whether the original keeps to the limits on latency and size, so that a trial must beat it to pass."""

    @property
    def strained(self) -> bool:
        """Whether probes include the damage that a check has objected to, as in mixed batches."""

    @property
    def cost_unit(self) -> Literal["seconds", "bytes", "macs"]:
        """The field of `SiteCost` that `Measurement.gain` follows."""

    @property
    def amount(self) -> Amount:
        """How much to remove. If that is given, a trial need not beat the original, and the most accurate wins."""

    def evaluate(self, recipes: Sequence[Recipe], *, abandon: bool = False) -> list[Trial]:
        """Give each recipe a trial. With `abandon`, an evaluation stops once it plainly cannot pass."""

    def anticipate(self, recipes: Iterable[Recipe]) -> None:
        """Names the recipes that will probably be evaluated next, so that idle workers can start on them."""

    def estimate(self, recipes: Sequence[Recipe]) -> list[float]:
        """The real metric's loss, as a share of the original's metric. It is no trial, and cannot win."""

    def explain(self, recipe: Recipe, reasons: Mapping[str, str]) -> None:
        """Says why each site has its option. The result holds the winner's reasons.

        Each is a clause that can follow "because". Reports group those that are alike up to a colon.
        """

    def probe(self, recipes: Sequence[Recipe], *, rough: bool = False) -> list[float]:
        """Divergence from the original's outputs on a few dozen samples; on a third of them if `rough`."""

    def measure(self, recipes: Sequence[Recipe]) -> list[Measurement]:
        """Build each recipe, and measure it on the objective without scoring it."""

    def site_costs(self, recipe: Recipe) -> Mapping[str, SiteCost] | None:
        """What each site costs under the recipe. None when the space cannot tell."""

    def site_errors(self, recipe: Recipe) -> Mapping[str, float] | None:
        """Mean squared difference of each site's output from the mildest recipe's, both scaled to [0, 1].

        None when the space cannot dump tensors.
        """


class Strategy(Protocol):
    """Decides which recipes to try."""

    def search(self, study: Study) -> None:
        """Evaluate promising recipes; the study picks the winner.

        The questions must follow from `study.seed` and the answers alone, since a run resumes by replay.
        """
