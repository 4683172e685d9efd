"""Puts what lpcore says to its command line into the words of the form."""

import html
import itertools
import re

from lpcore_server.catalogue import Catalogue

# A flag, and the word after it. One that is part of a name or a path is not a flag.
FLAG = re.compile(r"(?<![\w/'\"-])--([a-z][a-z0-9-]*)(?![\w/-]|\.\w)(?: ([\w-]+))?")
ASSIGNMENT = re.compile(r"--set ([\w@-]+\.[\w-]+)((?:\.[^\s=]+)?)=(\S*[^\s.,;])")
OPTION = re.compile(r"(?<![\w/'\".-])[a-z][\w-]*\.[a-z][a-z0-9_]*(?![\w/'\"-]|\.\w)")
CODE = re.compile(r"FILE\.py:FUNCTION|\.py:batches|\bas a module\b")
SENTENCE_END = re.compile(r"(?<=[.:])(?= [A-Z`])|(?=\n)")
ALTERNATIVE = re.compile(r"(,? or |; )")
PLACE = re.compile(
    r"\b(uploads/[0-9a-f]{12}|jobs/[0-9a-f]{12}/(input|out))/|\bjobs/[0-9a-f]{12}/settings\.yaml: "
)
QUOTED = re.compile(r"(?<!\w)'[^'\n]*'(?!\w)")
HELD = "\0"  # stands in for a quotation while the rest is reworded
NEEDS_COMMAND = "That takes the lpcore command, in a terminal."
PHRASES = {
    "`lpcore plugins` lists": "The Plugins page lists",
    "run the same command with --resume, and without any --overwrite": "choose “Resume”",
    ", with --resume": ", and choose “Resume”",
    "Give FILE.py:FUNCTION or one of": "Give one of",
    "its hub name, folder or": "its folder or",
    "hub name or folder": "folder",
    "its folder or hub name": "or its folder",
    "Undo that, or use --overwrite": "Start a copy of the job",
    "Start again with --overwrite": "Start a copy of the job",
    "Use --overwrite": "Start a copy of the job",
    " or choose another --out;": ";",
    "--set runtime.OPTION=VALUES": "the fields under Runtime",
    "Add --resume": "Choose “Resume”",
    "add --resume": "choose “Resume”",
    "--resume": "“Resume”",
    "the server's --library": "the server's library",
    "a larger --max-upload": "a larger limit",
}


class Wording:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue

    def text(self, text: str, *marks: str) -> str:
        """Says labels for flags and file names for references, and leaves out advice that the server refuses.

        What stands in quotes is the user's, and stays. `marks` are the ids of jobs, which their copies of
        uploaded models have in their names.
        """
        text = PLACE.sub("", text.replace(HELD, ""))
        for mark in marks:
            text = text.replace(f"-{mark}.", ".")
        quoted = QUOTED.findall(text)
        numbers = itertools.count()
        text = self._reworded(QUOTED.sub(lambda _: f"{HELD}{next(numbers)}{HELD}", text))
        return re.sub(f"{HELD}(\\d+){HELD}", lambda found: quoted[int(found[1])], text)

    def _reworded(self, text: str) -> str:
        for phrase, plainer in PHRASES.items():
            text = text.replace(phrase, plainer)
        text = "".join(map(self._without_refused, SENTENCE_END.split(text)))
        text = re.sub(r"`lpcore (\w+)( --via onnx)?`", self._command, text)
        text = ASSIGNMENT.sub(self._assignment, text)
        text = OPTION.sub(lambda found: self._label(found[0]) or found[0], text)
        text = re.sub(r"\b([Aa])dd (?=--)", lambda found: "Set " if found[1] == "A" else "set ", text)
        return FLAG.sub(self._flag, text)

    def reword_catalogue(self) -> None:
        """Puts the help of its fields and the summaries of its parts into these words."""
        for field in self._catalogue.fields.values():
            field.help = self.text(field.help)
            field.notes = {choice: self.text(note) for choice, note in field.notes.items()}
        parts = (part for plugin in self._catalogue.plugins for part in plugin["provides"])
        for part in (*self._catalogue.spaces.values(), *parts):
            part["summary"] = self.text(part["summary"])

    def for_scripts(self, text: str) -> str:
        """Says the names of settings for flags."""
        text = re.sub(r"--set (?=[\w@-]+\.)", "", text)
        return FLAG.sub(lambda found: self._name(found[1]) + found[0][2 + len(found[1]) :], text)

    def page(self, page: str, *marks: str) -> str:
        """The same for the prose of a report. Its markup, styles, code and users' text stay as they are."""
        page = re.sub(r"<(span|code)\b[^>]*>(--[a-z-]+)</\1>", r"\2", page)  # so that its sentence is whole
        parts = re.split(
            r"(<style\b.*?</style>|<pre\b.*?</pre>|<bdi>.*?</bdi>|<(?!wbr>)[^>]*>)", page, flags=re.DOTALL
        )
        for place in range(0, len(parts), 2):
            prose = html.unescape(parts[place].replace("<wbr>", ""))
            if (said := self.text(prose, *marks)) != prose:
                parts[place] = html.escape(said, quote=False)
        return "".join(parts)

    def _name(self, flag: str) -> str:
        return name if self._catalogue.field(name := flag.replace("-", "_")) else f"--{flag}"

    def _label(self, name: str) -> str | None:
        field = self._catalogue.field(name)
        return f"“{field.label}”" if field else None

    def _is_refused(self, advice: str) -> bool:
        names = [name.replace("-", "_") for name, _ in FLAG.findall(advice)]
        names += [name for name, *_ in ASSIGNMENT.findall(advice)]
        return bool(CODE.search(advice) or self._catalogue.withheld.intersection(names))

    def _without_refused(self, sentence: str) -> str:
        if not self._is_refused(sentence):
            return sentence
        start, body, end = re.split(r"^(\s*)(.*?)(\.?\s*)$", sentence, flags=re.DOTALL)[1:4]
        parts = ["", *ALTERNATIVE.split(body)]
        kept = [
            (joint, part)
            for joint, part in zip(parts[::2], parts[1::2], strict=True)
            if not self._is_refused(part)
        ]
        # After a refused opening, only what a comma sets off is a sentence of its own.
        if not kept or kept[0][0] == " or ":
            return start + NEEDS_COMMAND
        (joint, first), *rest = kept
        return start + (first[:1].upper() + first[1:] if joint else first) + "".join(map("".join, rest)) + end

    def _command(self, found: re.Match[str]) -> str:
        if found[1] not in (*self._catalogue.spaces, "convert"):
            return found[0]
        article = "a" if re.search(r"[^.\s] $", found.string[: found.start()]) else "A"
        return f"{article} {found[1].capitalize()} job" + (f" with{found[2]}" if found[2] else "")

    def _assignment(self, found: re.Match[str]) -> str:
        name, key, value = found.groups()
        if not (field := self._catalogue.field(name)):
            return found[0]
        value = f'{{"{key[1:]}": "{value}"}}' if key else {"true": "yes", "false": "no"}.get(value, value)
        return f"“{field.label}: {value}”"

    def _flag(self, found: re.Match[str]) -> str:
        name, word = found.groups()
        if not (field := self._catalogue.field(name.replace("-", "_"))):
            return found[0]
        if word in field.choices or word == "none":
            return f"“{field.label}: {word}”"
        return f"“{field.label}”" + (f" {word}" if word else "")
