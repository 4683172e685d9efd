"""What the files of a sentence-transformers model say, in their old form and their new."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from attrs import field, frozen

from lpcore import InputError
from lpcore_tasks.files import expecting, read_config, read_json_values


@frozen
class Module:
    kind: str
    """The name of its class: in full, unless the class is the library's."""
    folder: str
    config: Mapping[str, Any]
    weights: Path | None


@frozen
class SentenceModel:
    """A sentence-transformers model's modules and settings. It is empty for any other model."""

    modules: tuple[Module, ...] = ()
    """The first is the encoder, which is the file that is tuned."""
    settings: Mapping[str, Any] = field(factory=dict)

    @classmethod
    def read(cls, files: Mapping[str, Path]) -> "SentenceModel":
        if "modules.json" not in files:
            return cls()
        with expecting(files["modules.json"], "a list of sentence-transformers modules"):
            [(_, entries)] = read_json_values(files["modules.json"])
            modules = tuple(_module(entry["type"], entry["path"], files) for entry in entries)
        return cls(modules, read_config(files.get("config_sentence_transformers.json")))

    @property
    def encoder(self) -> Mapping[str, Any]:
        return self.modules[0].config if self.modules else {}

    @property
    def is_cross_encoder(self) -> bool:
        return self.settings.get("model_type") == "CrossEncoder"

    @property
    def widths(self) -> list[int]:
        """The width of a token's embedding, and of the text's after each module that changes it.

        Empty if any is unknown.
        """
        widths = []
        for module in self.modules:
            config = module.config
            if module.kind == "Pooling":
                width = config.get("embedding_dimension") or config.get("word_embedding_dimension") or 0
                widths += [width, width * len(pooling_modes(config))]
            elif module.kind == "Dense":
                widths.append(config.get("out_features", 0))
        return widths if all(widths) else []

    def prompt(self, asked: str | None, role: str | None = None) -> str:
        """The user's prompt, by name or as text, or else the model's for a `query`, a `document` or any text."""
        prompts = self.settings.get("prompts") or {}
        if asked is not None:
            return str(prompts.get(asked, asked) or "")
        return str(prompts.get(role or self.settings.get("default_prompt_name")) or "")

    def check_encoder(self) -> None:
        """Refuses settings under which the library feeds the encoder anything but the tokenized text."""
        config = self.encoder
        keys = ("processing_kwargs", "query_expansion", "tokenizer_args", "processor_kwargs")
        unknown = [key for key in keys if config.get(key)]
        if "message" in (config.get("modality_config") or {}):
            unknown.append("a chat template")
        if self.is_cross_encoder and any(module.kind == "LogitScore" for module in self.modules):
            unknown.append("the module LogitScore")
        if unknown:
            raise InputError(
                f"sentence-transformers runs this model with {unknown[0]}, which lpcore cannot reproduce. "
                "Prepare its data with --data FILE.py:FUNCTION."
            )


# In the order in which the library joins them.
_OLD_MODES = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}


def pooling_modes(config: Mapping[str, Any]) -> list[str]:
    old = [mode for key, mode in _OLD_MODES.items() if config.get(f"pooling_mode_{key}")]
    modes = config.get("pooling_mode") or old or "mean"
    return [modes] if isinstance(modes, str) else list(modes)


def _module(kind: str, folder: str, files: Mapping[str, Path]) -> Module:
    def find(name: str) -> Path | None:
        return files.get(str(PurePosixPath(folder, name)))

    kind = kind.rpartition(".")[2] if kind.startswith("sentence_transformers.") else kind
    path = find("config.json" if folder and kind != "Transformer" else "sentence_bert_config.json")
    return Module(kind, folder, read_config(path), find("model.safetensors"))
