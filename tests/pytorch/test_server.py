"""Text models, through the web application."""

import importlib.util
import shutil

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, Transformer

from tests import manual
from tests.core.shell import Shell
from tests.pytorch.text_support import sentences, write_tokenizer
from tests.server.support import QUICK, Server, ort

pytestmark = pytest.mark.slow
SIZE = {"hidden_size": 64, "num_attention_heads": 2, "intermediate_size": 128, "num_hidden_layers": 1}
SIZE |= {"vocab_size": 500, "max_position_embeddings": 64}
TEXTS = sentences(96)


@pytest.fixture
def library(tmp_path):
    (folder := tmp_path / "library").mkdir()
    (folder / "texts.txt").write_text("\n".join(TEXTS))
    return folder


@pytest.fixture
def server(tmp_path, library):
    """It alone gets the plugin for models that generate, which would take such models from the other tests."""
    shell = Shell(tmp_path)
    if not importlib.util.find_spec("lpcore_generation"):
        shell.install("lpcore_generation")
        shutil.copytree(manual.ROOT / "plugins/lpcore_generation/src", shell.site, dirs_exist_ok=True)
    yield (server := Server(tmp_path / "workspace", "--library", library, plugins=shell.site))
    server.stop()


def test_an_embedding_model_is_converted_uploaded_and_tuned_with_all_its_files(server, library, tmp_path):
    base = write_tokenizer(tmp_path / "base", "pieces", "BertTokenizer")
    transformers.BertModel(transformers.BertConfig(**SIZE)).save_pretrained(base)
    original = SentenceTransformer(modules=[Transformer(str(base)), Pooling(64, "cls")], device="cpu")
    original.save(str(library / "encoder"), create_model_card=False)
    data = {"data": "library/texts.txt", "threads": 1}
    _, converted = server.make("library/encoder", data, tmp_path, command="convert")
    assert converted.name == "encoder-convert"

    # As a repository has it.
    (converted / "onnx").mkdir()
    for path in converted.glob("model.onnx*"):
        path.rename(converted / "onnx" / path.name)
    with open(shutil.make_archive(tmp_path / "again", "zip", converted), "rb") as file:  # noqa: PTH123
        model = f"{server.upload('encoder.zip', file.read())}/onnx/model.onnx"
    job, tuned = server.make(model, QUICK | data, tmp_path)
    assert (tuned.name, job["result"]["metric"]) == ("encoder-tune-size-arm64", "embedding-similarity")
    for name in ("modules.json", "1_Pooling/config.json"):
        assert (tuned / name).read_bytes() == (library / "encoder" / name).read_bytes()

    session = ort.InferenceSession(tuned / "model.onnx")
    tokens = transformers.AutoTokenizer.from_pretrained(tuned)(TEXTS[:1], return_tensors="np")
    found = session.run(None, {each.name: tokens[each.name] for each in session.get_inputs()})[0][0, 0]
    assert np.corrcoef(found, original.encode(TEXTS[0]))[0, 1] > 0.95


def test_a_model_that_generates_is_tuned_and_downloaded_whole(server, library, tmp_path):
    torch.manual_seed(0)
    folder = write_tokenizer(library / "llama", "bytes", "PreTrainedTokenizerFast", eos_token="</s>")
    transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZE)).save_pretrained(folder)
    settings = QUICK | {"data": "library/texts.txt", "via": "onnx", "target": "portable", "max_length": 16}
    job, tuned = server.make("library/llama", settings | {"prompt_tokens": 8, "decode_tokens": 4}, tmp_path)
    assert (job["result"]["backend"], job["result"]["metric"]) == ("generation", "perplexity")
    assert {"config.json", "tokenizer.json", "genai_config.json"} <= {path.name for path in tuned.iterdir()}
    assert any(
        "past_key_values" in each.name for each in ort.InferenceSession(tuned / "model.onnx").get_inputs()
    )
    (made,) = server.http.get("/api/files").json()["results"]
    assert made["backend"] == "generation"
