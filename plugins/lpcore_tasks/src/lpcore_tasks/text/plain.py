"""Plain text: one sample a line, or running text for a language model."""

from pathlib import Path

from attrs import frozen

from lpcore import Dataset, ReadRequest
from lpcore_tasks import specs
from lpcore_tasks.batching import chunks
from lpcore_tasks.files import empty, numbered_lines, read_text
from lpcore_tasks.generation.plain import read_plain_text
from lpcore_tasks.options import PlainTextOptions
from lpcore_tasks.text.feeding import Feeder, Sample
from lpcore_tasks.text.sequences import sequences


@frozen
class PlainTextReader:
    options: PlainTextOptions

    def read(self, path: Path, request: ReadRequest) -> Dataset:
        text = read_text(path, self.options.encoding)
        if not text.strip():
            raise empty(path)
        if specs.generates(request):
            return read_plain_text(path, text, request, self.options)
        feeder = Feeder(request, self.options)
        unit, tokenizer = self.options.unit, feeder.tokenizer
        if unit == "block" or (unit == "auto" and feeder.predicts_next_token):
            blocks = chunks(tokenizer.encode([text])[0], tokenizer.room(feeder.max_length, 1))
            samples = (Sample(tokenizer.frame(block)) for block in blocks)
            batches = feeder.batches(samples)
        else:
            batches = feeder.batches(
                sequences(path, ([line.strip()] for _, line in numbered_lines(text)), feeder)
            )
        metric = "perplexity" if feeder.predicts_next_token else feeder.unlabelled_metric
        return Dataset(batches, metric, feeder.companions)
