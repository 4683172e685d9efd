"""The manual on a real model of the hub."""

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

from tests import manual


@pytest.mark.usefixtures("assets")
def test_the_guide_to_embeddings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(manual.ROOT / "examples")
    found = manual.follow_guide("text.md", "--approach dynamic")["embedding"]
    expected = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(
        "The train leaves at noon."
    )
    assert found @ expected / np.linalg.norm(found) > 0.98
    (tmp_path / "minilm-int8").rename("lpcore-out")
    assert manual.run_code(manual.code("huggingface.md"))["embeddings"].shape == (1, 384)
