"""Text, speech and prompts, each cut at random into a part for the tools and a part that none sees."""

from __future__ import annotations

import csv
import gzip
import random
import re
import shutil
import wave
from collections.abc import Iterable
from pathlib import Path

from benchmarks.paths import asset, data_folder

SOUNDS = Path("/usr/share/asterisk/sounds/en_US_f_Allison")
TRANSCRIPTS = Path("/usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz")
CHARACTERS = {"seen": 5000, "unseen": 1800}  # of each article
CLIPS = {"seen": 240, "unseen": 200}
PAIRS = {"seen": 500, "unseen": 400}
LONGEST_CLIP_SECONDS = 30


def folder(part: str) -> Path:
    """The folder with the part's `wiki.txt`, `clips/` and `pairs.csv`. Both parts are made on first use."""
    root = data_folder("generation")
    if not root.exists():
        shutil.rmtree(partial := root.with_suffix(".partial"), ignore_errors=True)
        for name in CLIPS:
            (partial / name / "clips").mkdir(parents=True)
        for write in (_write_text, _write_clips, _write_pairs):
            write(partial, random.Random(0))
        partial.rename(root)
    return root / part


def unseen_text() -> Path:
    return folder("unseen") / "wiki.txt"


def unseen_clips() -> list[tuple[Path, str]]:
    clips = folder("unseen") / "clips"
    return [(clips / name, text) for name, text in _read_csv(clips / "metadata.csv")]


def unseen_pairs() -> list[tuple[str, str]]:
    return _read_csv(folder("unseen") / "pairs.csv")


def _write_text(root: Path, rng: random.Random) -> None:
    """Half of the articles go to each part. A passage from each lets a few windows cover many subjects."""
    text = asset("wikitext2/wiki.test.raw").read_text("utf-8")
    articles = re.split(r"(?<=\n \n)(?= = [^=\n]+ = \n \n)", text)
    rng.shuffle(articles)
    for offset, (part, length) in enumerate(CHARACTERS.items()):
        passages = (_passage(article, length, rng) for article in articles[offset::2])
        (root / part / "wiki.txt").write_text("".join(passages), "utf-8")


def _passage(article: str, length: int, rng: random.Random) -> str:
    """Whole lines from a random place, `length` characters or just over, if the article has as many."""
    start = article.rfind("\n", 0, rng.randint(0, max(len(article) - length, 0))) + 1
    return article[start : article.find("\n", start + length) + 1 or None]


def _write_clips(root: Path, rng: random.Random) -> None:
    if not (SOUNDS.exists() and TRANSCRIPTS.exists()):
        raise SystemExit("Install Debian's asterisk-core-sounds-en and asterisk-core-sounds-en-wav.")
    lines = gzip.decompress(TRANSCRIPTS.read_bytes()).decode().splitlines()
    entries = (line.split(": ", 1) for line in lines if ": " in line and not line.startswith(";"))
    # Brackets mark tones, silence and remarks; * and # are not what is said.
    clips = [
        (name, " ".join(text.split()))
        for name, text in entries
        if not re.search(r"[\[(<*#]", text) and _fits(SOUNDS / f"{name}.wav")
    ]
    for part, chosen in _split(clips, CLIPS, rng).items():
        rows = []
        for name, text in chosen:
            rows.append((file := f"{name.replace('/', '_')}.wav", text))
            shutil.copyfile(SOUNDS / f"{name}.wav", root / part / "clips" / file)
        _write_csv(root / part / "clips" / "metadata.csv", ("file_name", "transcription"), rows)


def _fits(clip: Path) -> bool:
    if not clip.exists():
        return False
    with wave.open(str(clip)) as sound:
        return sound.getnframes() / sound.getframerate() <= LONGEST_CLIP_SECONDS


def _write_pairs(root: Path, rng: random.Random) -> None:
    lines = asset("mrpc/train.tsv").read_text("utf-8-sig").splitlines()[1:]
    fields = (line.split("\t") for line in lines)
    pairs = {f"Rewrite in other words: {one}": other for label, _, _, one, other in fields if label == "1"}
    for part, chosen in _split(list(pairs.items()), PAIRS, rng).items():
        _write_csv(root / part / "pairs.csv", ("prompt", "reference"), chosen)


def _split(
    rows: list[tuple[str, str]], counts: dict[str, int], rng: random.Random
) -> dict[str, list[tuple[str, str]]]:
    drawn = rng.sample(rows, sum(counts.values()))
    return {"seen": drawn[: counts["seen"]], "unseen": drawn[counts["seen"] :]}


def _write_csv(path: Path, header: tuple[str, str], rows: Iterable[tuple[str, str]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def _read_csv(path: Path) -> list[tuple[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return [(first, second) for first, second in csv.reader(file)][1:]
