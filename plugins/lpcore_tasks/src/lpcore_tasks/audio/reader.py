"""Reads recordings, with their transcripts where the model answers with text."""

import os
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from attrs import evolve, frozen

from lpcore import Batch, Dataset, InputError, ReadRequest
from lpcore_tasks import hub, specs
from lpcore_tasks.audio import decoding
from lpcore_tasks.audio.features import Extractor, Features
from lpcore_tasks.audio.listing import Clip, find_clips
from lpcore_tasks.batching import chunks
from lpcore_tasks.labels import preview
from lpcore_tasks.options import AudioOptions

LIBRARIES = ("soundfile", "soxr", "transformers")
USUAL_NEW_TOKENS = 224
SHORTEST = 0.05  # seconds; a speech model's first frame takes half of that


@frozen
class AudioReader:
    options: AudioOptions

    def read(self, path: Path, request: ReadRequest) -> Dataset:
        options = self.options
        if lacking := [name for name in LIBRARIES if not find_spec(name)]:
            raise InputError(f"Audio needs {', '.join(lacking)}. Install the extra lpcore_tasks[audio].")
        lent = hub.lent(options.tokenizer, "tokenizer") | hub.lent(options.preprocess, "processor")
        # The lender's config.json does not ship, but an older extractor's class is known only from it.
        lender = options.preprocess or options.tokenizer
        files = (hub.companions(lender) if lender else {}) | hub.companions(request.model_path) | lent
        transcribes = _transcribes(request, files, lender)
        wants_text = transcribes or request.metric in ("wer", "cer", "chrf")
        clips = find_clips(
            path, options, transcribed=wants_text and request.needs_labels and not options.unlabelled
        )
        lengths = [decoding.seconds(clip.path) for clip in clips]
        extractor = Extractor(request, files, options.max_new_tokens or USUAL_NEW_TOKENS)
        self._check_lengths(path, list(zip(clips, lengths, strict=True)), extractor)
        metric = ("wer" if clips[0].transcript else "word-agreement") if transcribes else None
        return Dataset(self._batches(path, clips, extractor, request.batch_size), metric, lent)

    def _check_lengths(self, source: Path, clips: Sequence[tuple[Clip, float]], extractor: Extractor) -> None:
        most = extractor.window or self.options.max_seconds
        if long := [f"{clip.name} ({seconds:.2f} s)" for clip, seconds in clips if seconds > most]:
            whose = "that the model hears at once" if extractor.window else "of audio.max_seconds"
            raise InputError(
                f"{source}: lpcore cuts no recording, and these are longer than the {most:g} s {whose}: "
                f"{preview(long)}. Split or remove them."
            )
        if short := [clip.name for clip, seconds in clips if seconds < SHORTEST]:
            raise InputError(
                f"{source}: these are empty, or shorter than {SHORTEST} s: {preview(short)}. Remove them."
            )

    def _batches(
        self, source: Path, clips: Sequence[Clip], extractor: Extractor, size: int
    ) -> Iterator[Batch]:
        def prepared(clip: Clip) -> tuple[Clip, float, Features]:
            sound = decoding.decode(clip.path, extractor.rate)
            seconds = len(sound) / extractor.rate
            self._check_lengths(source, [(clip, seconds)], extractor)  # a header may only estimate it
            return clip, seconds, extractor.features(sound)

        for chunk in chunks(map(prepared, clips), size, lambda each: extractor.kind(each[2])):
            own, seconds, features = zip(*chunk, strict=True)
            labels = np.array([clip.transcript for clip in own]) if own[0].transcript else None
            names = [os.fsencode(clip.name).decode(errors="replace") for clip in own]
            extras = {"seconds": np.array(seconds), "given": np.array(names)}
            yield evolve(extractor.batch(features), labels=labels, extras=extras)


def _transcribes(request: ReadRequest, files: Mapping[str, Path], source: str | None) -> bool:
    """Whether the model generates text, or has CTC scores for each frame."""
    if specs.generates(request):
        return True
    first = request.outputs[0] if request.outputs else None
    if first and (
        any(word in first.name for word in specs.EMBEDDING_WORDS) or len(first.shape or "ntv") != 3
    ):
        return False
    architectures = hub.model_config(request.model_path, source).get("architectures")
    return "CTC" in str(architectures) if architectures else "vocab.json" in files
