"""Hugging Face's repositories and folders: their names, and the files that come with a model."""

from lpcore.hub.absence import may_be_unfetched
from lpcore.hub.companions import PROCESSOR, SENTENCES, TOKENIZER, beside, read_object, standard_files
from lpcore.hub.fetching import Repository
from lpcore.hub.locating import WEIGHTS
from lpcore.hub.names import holds_model, parse_name

__all__ = [
    "PROCESSOR",
    "SENTENCES",
    "TOKENIZER",
    "WEIGHTS",
    "Repository",
    "beside",
    "holds_model",
    "may_be_unfetched",
    "parse_name",
    "read_object",
    "standard_files",
]
