"""Refusals that have an HTTP status or parts of their own. Any other `InputError` is 422."""

from collections.abc import Mapping

from lpcore import InputError


class Missing(InputError):
    status = 404


class Conflict(InputError):
    status = 409


class TooLarge(InputError):
    status = 413


class Invalid(InputError):
    """What is wrong with each faulty field of a job, by the field's name."""

    def __init__(self, fields: Mapping[str, str]) -> None:
        super().__init__(" ".join(dict.fromkeys(fields.values())))
        self.fields = fields


class Ambiguous(InputError):
    """A zip file's names, as each of the encodings that may be theirs reads them."""

    def __init__(self, cause: str, encodings: Mapping[str, str]) -> None:
        super().__init__(cause)
        self.encodings = encodings
