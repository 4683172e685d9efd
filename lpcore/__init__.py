"""Makes trained neural networks faster and smaller, within an accuracy loss that it measures.

The public names are those below, and those that `lpcore.numerics`, `lpcore.quantization`, `lpcore.pruning`,
`lpcore.serving`, `lpcore.hub`, `lpcore.report` and `lpcore.testing` export.
"""

import importlib
from typing import TYPE_CHECKING

from lpcore.config.settings import Settings
from lpcore.contracts import (
    Adaptor, Amount, Array, Arrays, Batch, Best, Bindable, Call, Candidate, Check, CheckRequest, Chooses, Composite,
    Condenses, Conversion, Converter, Costed, CountsCalls, CountsIntegerOperators, Coverage, Dataset, Deployed,
    Deployment, Describes, Device, DeviceFacts, DeviceRequest, Diverges, Estimate, Exports, ExportsItself, Figures,
    Finding, Follows, GPU_TARGETS, Grade, HasConstant, HasCoverage, HasFigures, Hosted, Illustrates, Inspectable,
    Knob, Layout, Load, Locator, Measurement, MeasuresMemory, Metric, Model, Objection, Objective, Observation,
    OnDevice, Opening, OpenModel, OpensSpace, Outcome, Outputs, Override, Package, Packager, Pool, PoolRequest,
    Preloads, Prepares, Previews, Progress, Quote, Quotes, ReadRequest, Reader, Recipe, Remote, Report, Resource,
    RouteOutcome, Runs, Runtime, Serves, Shareable, Shipment, Site, SiteCost, Space, SpaceRequest, Status, Stop,
    Strategy, Study, TakesOptionalInputs, TensorSpec, Timer, TimerRequest, TimesItself, Timing, Trainable, Travels,
    Trial, Unloads, UsesCompanions, Varies, call_here, require_inputs, workload,
)  # fmt: skip
from lpcore.descriptors import (
    AdaptorDescriptor, CommandDescriptor, Descriptor, SourceDescriptor, SpaceDescriptor, TimerDescriptor, option,
)  # fmt: skip
from lpcore.errors import InputError, LpcoreError
from lpcore.hookspecs import hookimpl
from lpcore.registry import Registry

if TYPE_CHECKING:
    from lpcore.api import apply, check_settings, compose_yaml, convert, load, optimize, prune, runtime, tune
    from lpcore.result import Result
else:

    def __getattr__(name):
        """Imports the loop on first use, so that plugins can announce themselves quickly."""
        if name not in __all__:
            raise AttributeError(f"module 'lpcore' has no attribute {name!r}")
        return getattr(importlib.import_module("lpcore.api"), name)

    def __dir__():
        return __all__


__all__ = [
    "GPU_TARGETS", "Adaptor", "AdaptorDescriptor", "Amount", "Array", "Arrays", "Batch", "Best", "Bindable", "Call",
    "Candidate", "Check", "CheckRequest", "Chooses", "CommandDescriptor", "Composite", "Condenses", "Conversion",
    "Converter", "Costed", "CountsCalls", "CountsIntegerOperators", "Coverage", "Dataset", "Deployed", "Deployment",
    "Describes", "Descriptor", "Device", "DeviceFacts", "DeviceRequest", "Diverges", "Estimate", "Exports",
    "ExportsItself", "Figures", "Finding", "Follows", "Grade", "HasConstant", "HasCoverage", "HasFigures", "Hosted",
    "Illustrates", "InputError", "Inspectable", "Knob", "Layout", "Load", "Locator", "LpcoreError", "Measurement",
    "MeasuresMemory", "Metric", "Model", "Objection", "Objective", "Observation", "OnDevice", "OpenModel", "Opening",
    "OpensSpace", "Outcome", "Outputs", "Override", "Package", "Packager", "Pool", "PoolRequest", "Preloads",
    "Prepares", "Previews", "Progress", "Quote", "Quotes", "ReadRequest", "Reader", "Recipe", "Registry", "Remote",
    "Report", "Resource", "Result", "RouteOutcome", "Runs", "Runtime", "Serves", "Settings", "Shareable", "Shipment",
    "Site", "SiteCost", "SourceDescriptor", "Space", "SpaceDescriptor", "SpaceRequest", "Status", "Stop", "Strategy",
    "Study", "TakesOptionalInputs", "TensorSpec", "Timer", "TimerDescriptor", "TimerRequest", "TimesItself", "Timing",
    "Trainable", "Travels", "Trial", "Unloads", "UsesCompanions", "Varies", "apply", "call_here", "check_settings",
    "compose_yaml", "convert", "hookimpl", "load", "optimize", "option", "prune", "require_inputs", "runtime", "tune",
    "workload",
]  # fmt: skip
