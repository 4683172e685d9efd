"""Renders a tokenizer's chat template as transformers does, in Jinja's sandbox."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from lpcore import InputError
from lpcore_tasks.files import read_json_object, read_text
from lpcore_tasks.text.tokenizer import Tokenizer

Message = Mapping[str, Any]
MARK = "lpcore0message0mark"


class _Generation(Extension):
    """`{% generation %}` marks the assistant's words for training, and changes no text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, **settings: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **settings)


def _unusable(error: object) -> InputError:
    return InputError(
        f"The model's chat template fails: {error}. To give the text as it is, --set table.chat=false or "
        "--set text.chat=false."
    )


class ChatTemplate:
    def __init__(self, source: str, special_tokens: Mapping[str, str]) -> None:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols]
        )
        environment.filters["tojson"] = _to_json
        environment.globals.update(raise_exception=_refuse, strftime_now=datetime.now().strftime)
        try:
            self._template = environment.from_string(source)
        except (TemplateError, RecursionError) as error:
            raise _unusable(error) from error
        self._tokens = special_tokens

    @classmethod
    def find(cls, tokenizer: Tokenizer) -> "ChatTemplate | None":
        """The template among a tokenizer's files, if it has one."""
        files, source = tokenizer.files, tokenizer.settings.get("chat_template")
        if "chat_template.jinja" in files:
            source = read_text(files["chat_template.jinja"])
        elif not source and "chat_template.json" in files:
            source = read_json_object(files["chat_template.json"]).get("chat_template")
        if isinstance(source, list):
            source = {each.get("name"): each.get("template") for each in source if isinstance(each, dict)}
        if isinstance(source, dict):
            source = source.get("default")
        return cls(str(source), tokenizer.special_tokens) if source else None

    def render(self, messages: Sequence[Message]) -> str:
        """The conversation, up to where the assistant's answer starts. It holds its own special tokens."""
        try:
            return self._template.render(
                messages=messages, tools=None, documents=None, add_generation_prompt=True, **self._tokens
            )
        except Exception as error:  # a template may raise whatever Python's operators do
            raise _unusable(error) from error

    def around(self) -> tuple[str, str]:
        """What stands before and after one message of the user's."""
        before, found, after = self.render([{"role": "user", "content": MARK}]).partition(MARK)
        if not found:
            raise _unusable("it leaves out the user's message")
        return before, after
