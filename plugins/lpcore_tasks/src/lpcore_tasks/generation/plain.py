"""A text file for a model that generates: running text, or a prompt on each line."""

from pathlib import Path

from lpcore import Dataset, ReadRequest
from lpcore_tasks.files import numbered_lines
from lpcore_tasks.generation.feeding import GenerationFeeder
from lpcore_tasks.generation.prompts import Prompt, read_prompts
from lpcore_tasks.generation.running import read_running_text
from lpcore_tasks.options import PlainTextOptions


def read_plain_text(path: Path, text: str, request: ReadRequest, options: PlainTextOptions) -> Dataset:
    feeder = GenerationFeeder(request, options)
    scores_answers = request.metric in ("chrf-agreement", "word-agreement")
    if options.unit == "block" or (options.unit == "auto" and feeder.decoder_only and not scores_answers):
        return read_running_text(path, text, feeder, options)
    prompts = (
        Prompt.of_text(f"{path}, line {number}", line.strip()) for number, line in numbered_lines(text)
    )
    return read_prompts(path, prompts, feeder, options, has_references=False)
