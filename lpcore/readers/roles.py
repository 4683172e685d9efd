"""Decides which of a source's named arrays are inputs and which holds the labels, and says so."""

import logging
from collections.abc import Collection
from unicodedata import normalize

from attrs import define, field

from lpcore import InputError, ReadRequest
from lpcore.data.binding import is_open

log = logging.getLogger("lpcore")

GIVEN_LABELS = "the second of each pair"  # a name that is free, whatever the model's inputs are called
LABEL_NAMES = (GIVEN_LABELS, "labels", "label", "y", "targets", "target")
NEVER_LABELS = (
    *("token_type_ids", "attention_mask", "position_ids", "special_tokens_mask", "offset_mapping", "length"),
    *("id", "ids", "idx", "index"),
)


@define
class Roles:
    request: ReadRequest
    chosen: str | None = None
    """The user's word on the labels."""
    _is_told: bool = field(default=False, init=False)

    def of(self, names: Collection[str]) -> tuple[list[str], str | None]:
        """The inputs, and the labels. Once every input has an array of its name, the others are not used."""
        specs, label = self.request.inputs, self._label(names)
        is_refused = (self.chosen or "").lower() == "none"
        inputs = [name for name in names if name != label]
        if not is_open(specs) and all(spec.name in names for spec in specs):
            inputs = [spec.name for spec in specs]
        label = None if is_refused else label
        unused = [name for name in names if name not in (*inputs, label)]
        doubtful = [name for name in unused if name.lower() not in NEVER_LABELS]
        if doubtful and label is None and self.request.needs_labels and not is_refused:
            raise InputError(
                f"The model takes no {', '.join(map(repr, doubtful))}, which may be the labels. Name the array "
                "that is with --label-column, or give it none."
            )
        if not self._is_told:
            self._is_told = True
            fed = ", ".join(name or "(unnamed)" for name in inputs)
            rest = f" Not used: {', '.join(unused)}." if unused else ""
            log.info("Arrays read as inputs: %s. As labels: %s.%s", fed, label or "none", rest)
        return inputs, label

    def _label(self, names: Collection[str]) -> str | None:
        if chosen := [
            name for name in names if name and normalize("NFC", name) == normalize("NFC", self.chosen or "")
        ]:
            return chosen[0]
        inputs = {spec.name for spec in self.request.inputs}
        free = {name.lower(): name for name in names if name not in inputs}
        # A lone array is the input, whatever it is called.
        return next((free[name] for name in LABEL_NAMES if name in free and len(names) > 1), None)
