"""Finding and decoding recordings. Their features, which need transformers, are tested under tests/pytorch."""

import unicodedata
from importlib.util import find_spec

import numpy as np
import pytest
import soundfile

from lpcore import InputError
from lpcore_tasks.audio import decoding
from lpcore_tasks.audio.listing import find_clips
from lpcore_tasks.options import AudioOptions
from lpcore_tasks.sniffing import reader_for
from tests.tasks.generating import record, tone
from tests.tasks.support import floats, picture, read, write


@pytest.fixture
def folder(tmp_path):
    record(tmp_path / "a.wav")
    record(tmp_path / "more" / "é b.FLAC")
    write(tmp_path / "._a.wav", "")
    return tmp_path


def transcripts(source):
    assert reader_for(source) == "audio"
    return [clip.transcript for clip in find_clips(source, AudioOptions(), transcribed=True)]


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg"])
@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (16000, 1), (44100, 2)])
def test_any_format_gives_the_same_sound(tmp_path, suffix, rate, channels):
    path = record(tmp_path / f"a.{suffix}", 1, rate, channels=channels)
    assert decoding.seconds(path) == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(decoding.decode(path, 16000)[2000:14000], tone(1)[2000:14000], atol=0.1)


@pytest.mark.parametrize(
    "files",
    [
        {"metadata.csv": 'file_name,transcription\na.wav,"One, two"\nmore/é b.FLAC,Three\n'},
        {"metadata.csv": unicodedata.normalize("NFD", "text;path\nOne, two;a.wav\nThree;more\\é b.flac\n")},
        {"metadata.tsv": "a.wav\tOne, two\né b.FLAC\tThree\n"},
        {
            "metadata.jsonl": '{"file_name": "a.wav", "text": "One, two"}\n{"file_name": "é b", "text": "Three"}'
        },
        {"a.txt": "One,\r\ntwo\r\n", "more/é b.txt": "\ufeffThree"},
    ],
)
def test_transcripts_are_found(folder, files):
    paths = [write(folder / name, text) for name, text in files.items()]
    picture(folder / "cover.png")
    for source in [folder, *paths] if len(paths) == 1 else [folder]:
        assert transcripts(source) == ["One, two", "Three"]


def test_recordings_need_no_transcripts(folder):
    assert transcripts(folder) == [None, None]


def test_recordings_that_the_list_leaves_out_are_counted(folder, caplog):
    write(folder / "metadata.csv", "file_name,transcription\na.wav,One\n")
    assert transcripts(folder) == ["One"]
    assert "1 recordings are not in metadata.csv" in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "One", "1 of 2 recordings have no transcript .more/é b.FLAC"),
        ("metadata.csv", "file_name,transcription\na.wav,\né b.FLAC,Two\n", "no transcript .a.wav"),
        ("metadata.csv", "file_name,transcription\nc.wav,One\n", "line 2.*'c.wav' is not a recording"),
        ("metadata.csv", "id,text\n1,One\n", "names no recordings"),
    ],
)
def test_gaps_are_refused(folder, name, text, message):
    write(folder / name, text)
    with pytest.raises(InputError, match=message):
        transcripts(folder)


@pytest.mark.parametrize("suffix", ["wav", "flac"])
@pytest.mark.parametrize("kept", [0, 10, 3000])
def test_a_damaged_file_is_named(tmp_path, suffix, kept):
    path = record(tmp_path / f"broken.{suffix}", 2)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="broken"):
        _ = decoding.seconds(path), decoding.decode(path, 16000)


def test_sound_that_is_no_number_is_refused(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.full(800, np.nan), 8000, "FLOAT")
    with pytest.raises(InputError, match="NaN"):
        decoding.decode(tmp_path / "a.wav", 16000)


@pytest.mark.skipif(bool(find_spec("transformers")), reason="the extra is installed")
def test_the_missing_extra_is_named(folder):
    with pytest.raises(InputError, match=r"needs transformers.*lpcore_tasks\[audio\]"):
        read(folder, [floats("input_values", "n", "t")], [])
