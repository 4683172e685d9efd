"""Hugging Face's repositories and folders: their names, and the files that come with a model."""

from lpcore.hub.absence import may_be_unfetched
from lpcore.hub.companions import PROCESSOR, SENTENCES, TOKENIZER, beside, standard_files
from lpcore.hub.fetching import Repository
from lpcore.hub.names import parse_name

__all__ = [
    "PROCESSOR",
    "SENTENCES",
    "TOKENIZER",
    "Repository",
    "beside",
    "may_be_unfetched",
    "parse_name",
    "standard_files",
]
