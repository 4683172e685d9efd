"""Lays a result out as Hugging Face's libraries read it, and writes the lines that load it."""

import re
from collections.abc import Mapping
from pathlib import Path

from attrs import evolve

from lpcore import Package
from lpcore.hub import companions
from lpcore.hub.companions import CONFIG, MODULES, PROCESSOR, SENTENCES, TOKENIZER, read_object

# Where transformers.js looks for ONNX, and sentence-transformers and Optimum for OpenVINO's files.
ALIASES = {
    ("model.onnx",): {"onnx/model.onnx": "model.onnx"},
    ("model.xml", "model.bin"): {"openvino_model.xml": "model.xml", "openvino_model.bin": "model.bin"},
}
PIPELINES = {
    "SequenceClassification": "text-classification",
    "TokenClassification": "token-classification",
    "QuestionAnswering": "question-answering",
    "MaskedLM": "fill-mask",
    "ImageClassification": "image-classification",
}
SENTENCE_BACKENDS = {
    "model.onnx": 'backend="onnx", model_kwargs={"file_name": "model.onnx"}',
    "model.xml": 'backend="openvino", model_kwargs={"file_name": "openvino_model.xml"}',
}


class HuggingFaceLayout:
    """lpcore's own `Packager`."""

    def companions(self, model: Path, lent: Mapping[str, Path]) -> Mapping[str, Path]:
        own, lent = companions.travelling(model), dict(lent)
        for group in (TOKENIZER, PROCESSOR):  # the files of two must not mix
            if not lent.keys().isdisjoint(group):
                own = {name: path for name, path in own.items() if name not in group}
        if MODULES in own:
            lent = {name: path for name, path in lent.items() if name not in SENTENCES and "/" not in name}
        return own | lent

    def arrange(self, package: Package) -> Package:
        config = read_object(package.companions.get(CONFIG))
        if "model_type" not in config:
            return evolve(package, loading=_with_preparation(package))
        package = evolve(package, aliases=ALIASES.get(package.files, {}))
        head = str(config.get("architectures"))
        is_reranker = "SequenceClassification" in head and len(config.get("id2label") or "01") == 1
        loading = _with_sentence_transformers(package, is_reranker=is_reranker) or _with_preparation(package)
        return evolve(
            package, loading=loading, javascript=None if is_reranker else _javascript(package, head)
        )


def _gives_states(package: Package) -> bool:
    return package.outputs[0].name in ("last_hidden_state", "token_embeddings")


def _with_sentence_transformers(package: Package, *, is_reranker: bool) -> str | None:
    backend = SENTENCE_BACKENDS.get(package.files[0])
    if not backend or package.companions.keys().isdisjoint(TOKENIZER):
        return None
    if is_reranker and package.outputs[0].name == "logits":
        kind, use = "CrossEncoder", 'scores = model.predict([("A query", "A passage")])'
    elif MODULES in package.companions and _gives_states(package):
        kind, use = "SentenceTransformer", 'embeddings = model.encode(["A sentence"])'
    else:
        return None
    # Named first, it spares pip a long search for a transformers that suits both.
    runtime = "optimum-onnx[onnxruntime]" if package.files[0].endswith(".onnx") else "optimum-intel[openvino]"
    imports = f'# pip install "{runtime}" sentence-transformers\nfrom sentence_transformers import {kind}'
    return f'{imports}\n\nmodel = {kind}(".", {backend})\n{use}\n'


def _with_preparation(package: Package) -> str | None:
    """The backend's own lines, and those that make its inputs."""
    names, has = [spec.name for spec in package.inputs], package.companions.keys()
    if CONFIG in has and "pixel_values" in names and not has.isdisjoint(PROCESSOR):
        kind, imports, given = (
            "AutoImageProcessor",
            "from PIL import Image\n",
            'Image.open("a.jpg").convert("RGB")',
        )
    elif CONFIG in has and "input_ids" in names and not has.isdisjoint(TOKENIZER):
        kind, imports, given = "AutoTokenizer", "", '["A sentence"]'
    else:
        return package.loading
    if package.loading is None:
        return None
    head, _, rest = package.loading.partition("\n\n")
    more = ", return_token_type_ids=True" * ("token_type_ids" in names)
    tensors = "pt" if package.files[0].endswith(".pt") else "np"
    needs = "transformers pillow" if imports else "transformers"
    code = f"# pip install {needs}\n{head}\n{imports}from transformers import {kind}\n\n{rest}"
    code += f'inputs = {kind}.from_pretrained(".")({given}, return_tensors="{tensors}"{more})\n'
    are_made = all(
        re.fullmatch("pixel_(values|mask)|input_ids|attention_mask|token_type_ids", n) for n in names
    )
    if 'map_location="cuda"' in rest:
        code = f'{code.rstrip()}.to("cuda")\n'
    if package.files[0].endswith(".onnx") and are_made:
        code += (
            "outputs = session.run(None, {each.name: inputs[each.name] for each in session.get_inputs()})\n"
        )
    return code


def _javascript(package: Package, head: str) -> str | None:
    takes_text = "input_ids" in [spec.name for spec in package.inputs]
    needed = "tokenizer.json" if takes_text else PROCESSOR[0]
    if "onnx/model.onnx" not in package.aliases or needed not in package.companions:
        return None
    processor = read_object(package.companions.get(PROCESSOR[0]))
    if "ConvNext" in str(processor.values()) and not isinstance(processor.get("size"), dict):
        return None  # transformers.js cannot read this processor's earlier form
    if _gives_states(package):
        task = "feature-extraction" if takes_text else "image-feature-extraction"
    elif not (task := next((task for name, task in PIPELINES.items() if name in head), "")):
        return None
    if any(name.endswith(".safetensors") for name in package.companions):  # layers that it would leave out
        return None
    return (
        'import { pipeline } from "@huggingface/transformers";\n\n'
        f'const model = await pipeline("{task}", process.cwd(), {{ dtype: "fp32" }});\n'
    )
