"""Contract suites for plugins, which need pytest, and a toy model to search on, which does not.

Subclass a suite under a name that starts with `Test`, and define the fixtures that its docstring names.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from lpcore.testing.toy import Toy

if TYPE_CHECKING:
    from lpcore.testing.adaptors import AdaptorSuite
    from lpcore.testing.parts import MetricSuite, ObjectiveSuite, ReaderSuite
    from lpcore.testing.strategies import StrategySuite

__all__ = ["AdaptorSuite", "MetricSuite", "ObjectiveSuite", "ReaderSuite", "StrategySuite", "Toy"]
MODULES = {"AdaptorSuite": "adaptors", "StrategySuite": "strategies"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import pytest

    suites = (f"{__name__}.{module}" for module in ("adaptors", "parts", "strategies"))
    pytest.register_assert_rewrite(*(module for module in suites if module not in sys.modules))
    return getattr(importlib.import_module(f"{__name__}.{MODULES.get(name, 'parts')}"), name)
