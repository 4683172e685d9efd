"""Makes trained neural networks faster and smaller, within an accuracy loss that it measures.

The public names are those below, and those that `lpcore.numerics`, `lpcore.quantization`, `lpcore.pruning`,
`lpcore.report` and `lpcore.testing` export.
"""

from typing import TYPE_CHECKING

from lpcore.contracts.check import Check, CheckRequest, Finding, Grade, Objection
from lpcore.contracts.data import Array, Arrays, Batch, Dataset, Reader, ReadRequest, TensorSpec
from lpcore.contracts.facts import (
    Costed,
    Coverage,
    Describes,
    HasCoverage,
    Illustrates,
    Inspectable,
    Previews,
)
from lpcore.contracts.metric import Chooses, Composite, Diverges, HasConstant, Metric, Observation, Prepares
from lpcore.contracts.model import (
    CountsCalls,
    CountsIntegerOperators,
    Deployed,
    Deployment,
    Model,
    Runtime,
    Shareable,
    require_inputs,
)
from lpcore.contracts.objective import Candidate, Estimate, Objective
from lpcore.contracts.outcome import Outcome, Report
from lpcore.contracts.pool import Pool, PoolRequest
from lpcore.contracts.recipe import Amount, Knob, Layout, Override, Recipe, Site, SiteCost
from lpcore.contracts.space import Adaptor, OpensSpace, Progress, Resource, Space, SpaceRequest
from lpcore.contracts.stages import Bindable, Exports, Trainable
from lpcore.contracts.study import Measurement, Strategy, Study, Trial
from lpcore.contracts.timer import MeasuresMemory, Timer, TimerRequest, Timing
from lpcore.descriptors import (
    AdaptorDescriptor,
    CommandDescriptor,
    Descriptor,
    SourceDescriptor,
    SpaceDescriptor,
    TimerDescriptor,
    option,
)
from lpcore.errors import InputError, LpcoreError
from lpcore.hookspecs import hookimpl
from lpcore.registry import Registry

if TYPE_CHECKING:
    from lpcore.api import apply, convert, load, optimize, prune, runtime, tune
    from lpcore.config.file import compose_yaml
    from lpcore.conversion.export import Conversion
    from lpcore.result import Result
else:

    def __getattr__(name):
        """Imports the loop on first use, so that plugins can announce themselves quickly."""
        if name not in __all__:
            raise AttributeError(f"module 'lpcore' has no attribute {name!r}")
        from lpcore import api
        from lpcore.config import file

        return getattr(file if name == "compose_yaml" else api, name)

    def __dir__():
        return __all__


__all__ = [
    "Adaptor", "AdaptorDescriptor", "Amount", "Array", "Arrays", "Batch", "Bindable", "Candidate", "Check",
    "CheckRequest", "Chooses", "CommandDescriptor", "Composite", "Conversion", "Costed", "CountsCalls",
    "CountsIntegerOperators", "Coverage", "Dataset", "Deployed", "Deployment", "Describes", "Descriptor",
    "Diverges", "Estimate", "Exports", "Finding", "Grade", "HasConstant", "HasCoverage", "Illustrates",
    "InputError", "Inspectable", "Knob", "Layout", "LpcoreError", "Measurement", "MeasuresMemory", "Metric",
    "Model", "Objection", "Objective", "Observation", "OpensSpace", "Outcome", "Override", "Pool", "PoolRequest",
    "Prepares", "Previews", "Progress", "ReadRequest", "Reader", "Recipe", "Registry", "Report", "Resource",
    "Result", "Runtime", "Shareable", "Site", "SiteCost", "SourceDescriptor", "Space", "SpaceDescriptor",
    "SpaceRequest", "Strategy", "Study", "TensorSpec", "Timer", "TimerDescriptor", "TimerRequest", "Timing",
    "Trainable", "Trial", "apply", "compose_yaml", "convert", "hookimpl", "load", "optimize", "option", "prune",
    "require_inputs", "runtime", "tune",
]  # fmt: skip
