"""Writes the lines that generate with a result, without lpcore."""

from collections.abc import Mapping
from pathlib import Path

from attrs import evolve

from lpcore import Package
from lpcore_generation import folders

OPTIMUM = """# pip install "optimum-onnx[onnxruntime]"
from optimum.onnxruntime import {model}
from transformers import {processor}

model, processor = {model}.from_pretrained("."), {processor}.from_pretrained(".")
inputs = processor({given}, return_tensors="pt")
print(processor.batch_decode(model.generate(**inputs, max_new_tokens=20, num_beams=1), skip_special_tokens=True))
"""
GENAI = """# pip install onnxruntime-genai tokenizers
import onnxruntime_genai as genai
from tokenizers import Tokenizer

model = genai.Model(".")
tokenizer, settings = Tokenizer.from_file("tokenizer.json"), genai.GeneratorParams(model)
settings.set_search_options(max_length=40)
generator = genai.Generator(model, settings)
generator.append_tokens(tokenizer.encode("A prompt").ids)
while not generator.is_done():
    generator.generate_next_token()
print(tokenizer.decode(generator.get_sequence(0).tolist()))
"""


class ForOptimum:
    def companions(self, model: Path, lent: Mapping[str, Path]) -> Mapping[str, Path]:
        return {}

    def arrange(self, package: Package) -> Package:
        inputs = [spec.name for spec in package.inputs]
        if "max_new_tokens" not in inputs:
            return package
        package = evolve(package, aliases={}, javascript=None)
        if package.loading:  # another runtime's, in which the model was measured
            return package
        if folders.GENAI_CONFIG in package.files and "tokenizer.json" in package.companions:
            return evolve(package, loading=GENAI)  # which needs neither PyTorch nor transformers
        if folders.CONFIG not in package.companions:
            return package
        if "input_ids" in inputs:
            kind = "Seq2SeqLM" if folders.ENCODER in package.files else "CausalLM"
            given = '"A prompt", return_token_type_ids=False'
            parts = {"model": f"ORTModelFor{kind}", "processor": "AutoTokenizer", "given": given}
        else:
            given = "[0.0] * 16000, sampling_rate=16000"
            parts = {"model": "ORTModelForSpeechSeq2Seq", "processor": "AutoProcessor", "given": given}
        return evolve(package, loading=OPTIMUM.format(**parts))
