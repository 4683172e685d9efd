"""OLive's two configuration classes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from lpcore_compat.olive import layout
from lpcore_compat.schema import Entry, Leaf, Lined, Section, checked, located


class _Config:
    """It takes OLive's keys as keywords, and holds them as attributes, which may be changed."""

    KEYS: ClassVar[Mapping[str, Leaf]]
    _origin: str | None = None
    _lines: Mapping[str, int] = {}

    def __init__(self, model_path: Any = None, **values: Any) -> None:
        vars(self).update(dict.fromkeys(self.KEYS), model_path=model_path, **values)
        self.checked()

    @classmethod
    def of(cls, values: Mapping[str, Any], origin: str) -> Self:
        """A configuration of these values, whose errors name the origin and the lines that the values know."""
        config = cls.__new__(cls)
        vars(config).update(
            dict.fromkeys(cls.KEYS) | dict(values), _origin=origin, _lines=getattr(values, "lines", {})
        )
        return config

    def checked(self) -> Entry:
        values = Lined()
        values.update({key: value for key, value in vars(self).items() if key not in ("_origin", "_lines")})
        values.lines = dict(self._lines)
        return checked(
            values, Section(self.KEYS, required=("model_path",)), self._origin or type(self).__name__
        )


class OptimizationConfig(_Config):
    KEYS = layout.OPTIMIZATION


class ConversionConfig(_Config):
    KEYS = layout.CONVERSION


def model_of(config: Entry) -> Path:
    return located(config.entries["model_path"])
