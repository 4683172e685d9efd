"""From audio or prompts to text, by greedy decoding. Preprocessing is the original's, for every row."""

from __future__ import annotations

from collections.abc import Callable

import ctranslate2
import numpy as np
import transformers

from benchmarks.generation.graphs import EncoderDecoder, Graph
from benchmarks.generation.rows import ROWS, Row, folder

RATE = 16_000
NEW_TOKENS = 128  # at most, after a prompt

Pipeline = Callable[[list], list[str]]


def load(name: str, threads: int) -> Pipeline:
    row = ROWS[name]
    if row.tool == "ct2":
        return {"whisper": _whisper_ct2, "t5": _t5_ct2}[row.model.kind](name, row, threads)
    return {"whisper": _whisper, "t5": _t5, "ctc": _ctc}[row.model.kind](name, row, threads)


def _whisper(name: str, row: Row, threads: int) -> Pipeline:
    processor = transformers.AutoProcessor.from_pretrained(row.model.hub_name)
    rules = transformers.GenerationConfig.from_pretrained(row.model.hub_name)
    config = transformers.AutoConfig.from_pretrained(row.model.hub_name)
    network = EncoderDecoder(folder(name), config.d_model // config.decoder_attention_heads, threads)
    languages = np.array(list(rules.lang_to_id.values()))

    def transcribe(audio: np.ndarray) -> str:
        features = processor(audio, sampling_rate=RATE, return_tensors="np")["input_features"]
        step = network.encode(input_features=features)
        language = languages[step([rules.decoder_start_token_id])[0, languages].argmax()]
        prompt = [language, rules.task_to_id["transcribe"], rules.no_timestamps_token_id]
        for token in prompt:
            logits = step([token])[0]
        logits[rules.begin_suppress_tokens] = -np.inf
        tokens: list[int] = []
        while 1 + len(prompt) + len(tokens) < rules.max_length:
            if tokens:
                logits = step(tokens[-1:])[0]
            logits[rules.suppress_tokens] = -np.inf
            if (token := int(logits.argmax())) == rules.eos_token_id:
                break
            tokens.append(token)
        return processor.decode(tokens, skip_special_tokens=True)

    return lambda clips: [transcribe(audio) for audio in clips]


def _whisper_ct2(name: str, row: Row, threads: int) -> Pipeline:
    processor = transformers.AutoProcessor.from_pretrained(row.model.hub_name)
    network = ctranslate2.models.Whisper(str(folder(name)), compute_type=row.setting, intra_threads=threads)

    def transcribe(audio: np.ndarray) -> str:
        features = processor(audio, sampling_rate=RATE, return_tensors="np")["input_features"]
        states = network.encode(ctranslate2.StorageView.from_array(np.ascontiguousarray(features)))
        language, _ = network.detect_language(states)[0][0]
        prompt = ["<|startoftranscript|>", language, "<|transcribe|>", "<|notimestamps|>"]
        [result] = network.generate(states, [prompt], beam_size=1)
        return processor.decode(result.sequences_ids[0], skip_special_tokens=True)

    return lambda clips: [transcribe(audio) for audio in clips]


def _t5(name: str, row: Row, threads: int) -> Pipeline:
    tokenizer = transformers.AutoTokenizer.from_pretrained(row.model.hub_name)
    config = transformers.AutoConfig.from_pretrained(row.model.hub_name)
    network = EncoderDecoder(folder(name), config.d_kv, threads)

    def answer(prompts: list[str]) -> list[str]:
        step = network.encode(**tokenizer(prompts, padding=True, return_tensors="np"))
        tokens, ended = [np.full(len(prompts), config.decoder_start_token_id)], np.zeros(len(prompts), bool)
        while len(tokens) <= NEW_TOKENS and not ended.all():
            tokens.append(np.where(ended, config.pad_token_id, step(tokens[-1]).argmax(-1)))
            ended |= tokens[-1] == config.eos_token_id
        return tokenizer.batch_decode(np.stack(tokens, 1), skip_special_tokens=True)

    return answer


def _t5_ct2(name: str, row: Row, threads: int) -> Pipeline:
    tokenizer = transformers.AutoTokenizer.from_pretrained(row.model.hub_name)
    network = ctranslate2.Translator(str(folder(name)), compute_type=row.setting, intra_threads=threads)

    def answer(prompts: list[str]) -> list[str]:
        pieces = [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(prompts)["input_ids"]]
        results = network.translate_batch(pieces, beam_size=1, max_decoding_length=NEW_TOKENS)
        answers = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
        return tokenizer.batch_decode(answers, skip_special_tokens=True)

    return answer


def _ctc(name: str, row: Row, threads: int) -> Pipeline:
    processor = transformers.AutoProcessor.from_pretrained(row.model.hub_name)
    graph = Graph(folder(name) / "model.onnx", threads)

    def transcribe(audio: np.ndarray) -> str:
        values = processor(audio, sampling_rate=RATE, return_tensors="np")["input_values"]
        logits = graph(input_values=values, attention_mask=np.ones(values.shape, np.int64))["logits"]
        return processor.decode(logits[0].argmax(-1))

    return lambda clips: [transcribe(audio) for audio in clips]
