"""Accented names, as each system's zip files have them."""

import json
import struct
import unicodedata
import zipfile
import zlib

import pytest

from tests.server.support import answer, unzipped, zipped


def names_in(server, content, **query):
    stored = answer(server.http.post("/api/uploads", params={"name": "a.zip", **query}, content=content), 201)
    return set(unzipped(server.http.get(f"/api/files/{stored['reference']}").content))


@pytest.mark.parametrize(
    ("folder", "form", "encoding"),
    [
        ("São José", "NFD", None),
        ("São José", "NFD", "utf-8"),
        ("São José", "NFC", "utf-8"),
        ("São José", "NFC", "cp850"),
        ("Müller café", "NFC", "cp437"),
        ("Łódź", "NFC", "cp852"),
    ],
)
def test_names_come_out_as_those_of_a_clean_zip(server, folder, form, encoding):
    members = {unicodedata.normalize(form, f"{folder}/a.png"): "1", "b.png": "2"}
    assert names_in(server, zipped(members, encoding=encoding)) == {f"{folder}/a.png", "b.png"}


@pytest.mark.parametrize(
    ("folder", "encoding"), [("città", "cp850"), ("cittů", "cp852"), ("кот", "cp866"), ("表紙", "cp932")]
)
def test_a_list_or_the_user_settles_what_is_in_doubt(server, folder, encoding):
    members = {(name := f"{folder}/a.png"): "1", "b.png": "2"}
    for listing in (f"{name} 0".encode(), f"{name} 0".encode("utf-16"), json.dumps([name])):
        assert name in names_in(server, zipped(members | {"list.txt": listing}, encoding=encoding))
    unlisted = zipped(members, encoding=encoding)
    assert answer(server.send("a.zip", unlisted), 422)["encodings"][encoding] == folder
    assert name in names_in(server, unlisted, encoding=encoding)


def test_the_unicode_name_that_some_programs_add_is_taken(server):
    member, name = zipfile.ZipInfo("citta.txt"), "città.txt".encode()
    member.extra = struct.pack("<HHBL", 0x7075, 5 + len(name), 1, zlib.crc32(b"citta.txt")) + name
    assert names_in(server, zipped({member: "1"})) == {"città.txt"}


def test_a_file_is_found_in_either_form_and_two_forms_of_one_name_are_refused(server):
    apart = unicodedata.normalize("NFD", "é.txt")
    folder = server.upload("a.zip", zipped({apart: "1"}))
    assert [server.http.get(f"/api/files/{folder}/{name}").content for name in (apart, "é.txt")] == [b"1"] * 2
    assert "twice" in answer(server.send("a.zip", zipped({apart: "1", "é.txt": "2"})), 422)["detail"]


@pytest.mark.parametrize(
    ("folder", "encoding"),
    [
        *((folder, "gbk") for folder in ("猫", "图片")),  # which are valid UTF-8 too
        *((folder, "cp932") for folder in ("猫・犬", "Aクラス")),
        *((folder, "cp866") for folder in ("сад", "кот №1")),
        *((folder, "cp850") for folder in ("Nº 1", "20°C")),
        ("개", "cp949"),
    ],
)
@pytest.mark.parametrize("is_listed", [False, True])
def test_a_name_is_read_rightly_or_its_right_reading_is_offered(server, folder, encoding, is_listed):
    members = {(name := f"{folder}/a.png"): "1", "list.csv": f"{name},0".encode(encoding) * is_listed}
    sent = server.send("a.zip", content := zipped(members, encoding=encoding))
    if sent.status_code == 422:
        (chosen,) = (page for page, reading in sent.json()["encodings"].items() if reading == folder)
        assert name in names_in(server, content, encoding=chosen)
    else:
        assert name in names_in(server, content)
