"""Parquet files, workbooks and Python objects give what the clean CSV file gives."""

import contextlib
import datetime
import tracemalloc
import unicodedata
import zipfile
from pathlib import Path

import datasets
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from lpcore import InputError, ReadRequest, TensorSpec
from lpcore.config.settings import Settings
from lpcore.data.sources import open_source
from lpcore.registry import Registry
from lpcore_tasks.labels import match_classes
from lpcore_tasks.options import TableOptions
from lpcore_tasks.sniffing import reader_for, reader_for_object
from lpcore_tasks.tables import cells
from lpcore_tasks.tables.parsing import read_table
from tests.tasks.support import TEXT_INPUTS, floats, labels_of, tokens, write, write_tokenizer

REGISTRY = Registry()
TWO_CLASSES = [floats("logits", "n", 2)]
PAIR = [floats("x", "n", 2)]
STRING = [TensorSpec("text", "str", ("n",))]
TEXTS, LABELS = ["good film", "bad", "a very good film"], [1, 0, 1]
REVIEWS = {"text": TEXTS, "label": LABELS}
TOKENS = [f"[CLS] {text} [SEP]" for text in TEXTS]
NUMBERS = {"a": [0.1, -2000.25, 3e-7], "b": [4, 5, 6], "label": LABELS}
VALUES = np.array([NUMBERS["a"], NUMBERS["b"]], np.float32).T


def read(source, inputs, outputs=TWO_CLASSES, model=Path("nowhere/model.onnx"), **options):
    """The batches, by the way that a run takes."""
    settings = Settings(data=source, set={"table": options})
    return list(open_source("data", settings, ReadRequest(inputs, outputs, 2, model), REGISTRY).batches)


def sentences(source, **options):
    batches = read(source, TEXT_INPUTS, **options)
    return [tokens(ids) for batch in batches for ids in batch.inputs["input_ids"]], labels_of(batches)


def features(source, inputs=PAIR, **options):
    batches = read(source, inputs, **options)
    return np.concatenate([batch.inputs["x"] for batch in batches]).tolist(), labels_of(batches)


def parquet(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def open_document(path, rows):
    def cell(value):
        kind = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
        return f"<table:table-cell office:value-type={kind}><text:p>{value}</text:p></table:table-cell>"

    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="a">{body}</table:table>')
    return path


def rows_of(columns):
    return [list(columns), *zip(*columns.values(), strict=True)]


def records(columns):
    return pa.table(columns).to_pylist()


def shards(columns, folder):
    for row in range(3):
        parquet(folder / "d" / f"test-{row}.parquet", pa.table(columns).slice(row, 1))
    write(folder / "d" / "_SUCCESS", "")
    return folder / "d"


def saved(save, path):
    save(path)
    return path


FORMS = {
    "parquet": lambda columns, folder: parquet(folder / "d.parquet", columns, row_group_size=2),
    "shards": shards,
    "feather": lambda columns, folder: saved(pl.DataFrame(columns).write_ipc, folder / "d.feather"),
    "saved dataset": lambda columns, folder: saved(
        datasets.Dataset.from_dict(columns).save_to_disk, folder / "d"
    ),
    "parquet with an index": lambda columns, folder: saved(
        pd.DataFrame(columns, index=pd.Index([7, 3, 9], name="patient")).to_parquet, folder / "d.parquet"
    ),
    "xlsx": lambda columns, folder: workbook(folder / "d.xlsx", data=rows_of(columns)),
    "xlsx with a title": lambda columns, folder: workbook(
        folder / "d.XLSX", data=[[], [None, "Final"], [], *([None, *row] for row in rows_of(columns))]
    ),
    "ods": lambda columns, folder: open_document(folder / "d.ods", rows_of(columns)),
    "pandas": lambda columns, _: pd.DataFrame(columns, index=[7, 3, 9]),
    "pandas categories": lambda columns, _: pd.DataFrame(columns).astype("category"),
    "pandas objects": lambda columns, _: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns, _: pd.DataFrame(columns).convert_dtypes(),
    "float labels": lambda columns, _: pd.DataFrame(columns).astype({"label": "float16"}),
    "boolean labels": lambda columns, _: pd.DataFrame(columns).astype({"label": bool}),
    "mixed labels": lambda columns, _: pd.DataFrame(columns | {"label": [1, "0", 1.0]}),
    "polars": lambda columns, _: pl.DataFrame(columns).with_columns(pl.col(pl.Float64).cast(pl.Float32)),
    "polars lazy": lambda columns, _: pl.LazyFrame(columns).with_columns(
        pl.col(pl.String).cast(pl.Categorical)
    ),
    "arrow": lambda columns, _: pa.table(columns),
    "dataset": lambda columns, _: datasets.Dataset.from_dict(columns).select([2, 1, 0]).select([2, 1, 0]),
    "transformed dataset": lambda columns, _: datasets.Dataset.from_dict(
        columns | {"label": [0, 1, 0]}
    ).with_transform(lambda batch: batch | {"label": [1 - label for label in batch["label"]]}),
    "iterable dataset": lambda columns, _: datasets.Dataset.from_dict(columns).to_iterable_dataset(),
    "records": lambda columns, _: records(columns),
    "generator": lambda columns, _: iter(records(columns)),
    "function": lambda columns, _: lambda: pd.DataFrame(columns),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_sentences(form, tmp_path, tokenizer):
    assert sentences(FORMS[form](REVIEWS, tmp_path), tokenizer=tokenizer) == (TOKENS, LABELS)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_numbers(form, tmp_path):
    assert features(FORMS[form](NUMBERS, tmp_path)) == (VALUES.tolist(), LABELS)


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series, pl.Series, pa.array, iter])
def test_a_list_of_strings(kind, tokenizer):
    assert sentences(kind(TEXTS), tokenizer=tokenizer) == (TOKENS, None)


def test_strings_with_labels_and_in_pairs(tokenizer):
    for source in ((TEXTS, np.array(LABELS)), list(zip(TEXTS, LABELS, strict=True)), REVIEWS):
        assert sentences(source, tokenizer=tokenizer) == (TOKENS, LABELS)
    pairs = [("a film", "good film"), ("who is john", "john smith")]
    for source in (pairs, np.array(pairs)):
        joined = ["[CLS] a film [SEP] good film [SEP]", "[CLS] who is john [SEP] john smith [SEP]"]
        assert sentences(source, tokenizer=tokenizer) == (joined, None)


def test_arrays_and_batches_stay_what_they_were():
    frame = pd.DataFrame(VALUES, columns=["id", "score"])
    assert features(frame) == (VALUES.tolist(), None)
    assert features((frame, pd.Series(LABELS))) == (VALUES.tolist(), LABELS)
    assert features([{"x": VALUES.tolist(), "labels": LABELS}]) == (VALUES.tolist(), LABELS)
    batched = datasets.Dataset.from_dict({"x": VALUES}).to_iterable_dataset().batch(3)
    assert features(batched) == (VALUES.tolist(), None)
    for source in ([TEXTS[:2], TEXTS[2:]], np.array(TEXTS), TEXTS):
        assert [batch.inputs["text"].tolist() for batch in read(source, STRING)] == [TEXTS[:2], TEXTS[2:]]


def test_lists_of_numbers_are_features_and_dates_can_be_left_out(tmp_path):
    days = [datetime.date(2024, 2, day) for day in (1, 2, 3)]
    columns = {"day": days, "x": list(VALUES), "label": LABELS}
    assert features(parquet(tmp_path / "d.parquet", columns)) == (VALUES.tolist(), LABELS)
    for source in (pa.table({"day": days}), workbook(tmp_path / "d.xlsx", a=rows_of({"day": days}))):
        table = read_table(source, TableOptions(header=True))
        assert list(table.columns[0]) == ["2024-02-01", "2024-02-02", "2024-02-03"]


@pytest.mark.parametrize("gap", [None, np.nan])
def test_nulls_are_empty_cells(tmp_path, gap):
    path = parquet(tmp_path / "d.parquet", {"a": [1.0, gap], "b": [2, 3]})
    with pytest.raises(InputError, match=r"row 2, column 'a'.*table.missing"):
        features(path)
    assert features(path, missing=-1)[0] == [[1, 2], [-1, 3]]
    with pytest.raises(InputError, match=r"row 2, column 'label': the label is missing"):
        features(pd.DataFrame(NUMBERS | {"label": [1, gap, 0]}))


def test_a_comma_in_a_text_cell_does_not_change_typed_numbers(tmp_path):
    path = workbook(tmp_path / "d.xlsx", a=[["a", "b"], [1.234, "1,5"]])
    with pytest.raises(InputError, match=r"row 2, column 'b'.*table.decimal=comma"):
        features(path)
    assert features(path, decimal="comma")[0] == np.float32([[1.234, 1.5]]).tolist()


def classed(names, labels=LABELS):
    kinds = datasets.Features({"text": datasets.Value("string"), "mood": datasets.ClassLabel(names=names)})
    return datasets.Dataset.from_dict({"text": TEXTS, "mood": labels}, kinds)


def test_class_numbers_follow_their_names(tmp_path, tokenizer):
    model = write_tokenizer(tmp_path / "model", ["NEGATIVE", "POSITIVE"])
    swapped = classed(["positive", "negative"])
    for source in (swapped, swapped.to_iterable_dataset(), saved(swapped.to_parquet, tmp_path / "d.parquet")):
        assert sentences(source, tokenizer=model)[1] == [0, 1, 0]
    assert sentences(swapped, tokenizer=tokenizer)[1] == LABELS
    assert sentences(classed(["neg", "pos"]), tokenizer=model)[1] == LABELS
    with pytest.raises(InputError, match=r"good, bad.*NEGATIVE, POSITIVE.*--label-names"):
        sentences(classed(["good", "bad"]), tokenizer=model)
    assert sentences(classed(["good", "bad"]), tokenizer=model, label_names=("bad", "good"))[1] == [0, 1, 0]


@pytest.mark.parametrize(
    ("own", "model", "expected"),
    [
        (["0", "1"], ["a", "b"], [0, 1]),
        (["0", "1"], ["1", "0"], [1, 0]),
        (["pos", "neg"], ["negative", "positive"], [None, None]),
        (["crane", "tench", "crane2"], ["crane", "tench, Tinca tinca", "crane"], [0, 1, 2]),
        (["b", "a", "x"], ["a", "b", "c"], [1, 0, None]),
    ],
)
def test_classes_are_matched_only_where_names_tell(own, model, expected):
    assert match_classes(own, model) == expected


def test_withheld_labels(tokenizer, caplog):
    assert sentences(classed(["a", "b"], [-1, -1, -1]), tokenizer=tokenizer) == (TOKENS, None)
    assert "all in column 'mood' are -1" in caplog.text
    assert features(pd.DataFrame(NUMBERS | {"label": -1})) == (VALUES.tolist(), None)
    with pytest.raises(InputError, match="row 2, column 'mood': the label -1"):
        sentences(classed(["a", "b"], [0, -1, 1]), tokenizer=tokenizer)


def test_a_tokenized_data_set_is_padded_with_the_models_own_token(tmp_path):
    ids = [[2, 8, 3], [2, 3], [2, 9, 9, 3]]
    source = datasets.Dataset.from_dict({"text": TEXTS, "input_ids": ids, "label": LABELS})
    unpadded = read(source, TEXT_INPUTS)
    assert [batch.inputs["input_ids"].tolist() for batch in unpadded] == [[row] for row in ids]
    model = write(tmp_path / "config.json", {"pad_token_id": 1}).with_name("model.onnx")
    first, last = read(source, TEXT_INPUTS, model=model)
    assert {name: array.tolist() for name, array in first.inputs.items()} == {
        "input_ids": [[2, 8, 3], [2, 3, 1]],
        "attention_mask": [[1, 1, 1], [1, 1, 0]],
        "token_type_ids": [[0, 0, 0], [0, 0, 0]],
    }
    assert labels_of([first, last]) == LABELS
    tagged = [{"input_ids": row, "labels": [1] * len(row)} for row in ids]
    assert read(tagged, TEXT_INPUTS, model=model)[0].labels.tolist() == [[1, 1, 1], [1, 1, -100]]
    with pytest.raises(InputError, match="row 2, column 'attention_mask'"):
        read(source.add_column("attention_mask", [[1] * 3] * 3), TEXT_INPUTS, model=model)


def test_nested_lists_are_tensors():
    pixels = np.random.default_rng(0).random((3, 3, 4, 4), np.float32)
    inputs = [floats("x", "n", 3, 4, 4)]
    dataset = datasets.Dataset.from_dict({"pixel_values": pixels, "label": LABELS})
    table = pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(pixels), "label": LABELS})
    assert features(dataset, inputs) == features(table, inputs) == (pixels.tolist(), LABELS)


def test_images_go_to_their_own_reader(tmp_path):
    image, request = Image.new("RGB", (4, 4)), ReadRequest([floats("x", "n", 3, 4, 4)], [], 1, Path())
    stored = datasets.Dataset.from_dict({"image": [image], "label": [1]})
    for source in ([image], [(image, 1)], ["a.JPG"], [Path("a.png")], pd.DataFrame({"f": ["a.png"]}), stored):
        assert reader_for_object(source, request) == "images"
    assert reader_for(saved(stored.to_parquet, tmp_path / "d.parquet")) == "images"
    assert reader_for(workbook(tmp_path / "d.xlsx", a=[["file", "label"], ["a.png", 1]])) == "images"


def test_a_sheet_must_be_chosen_if_several_hold_data(tmp_path):
    path = workbook(tmp_path / "d.xlsx", notes=[["Read me"]], Données=rows_of(NUMBERS))
    with pytest.raises(InputError, match=r"sheets 'notes', 'Données'.*--sheet"):
        features(path)
    for sheet in ("3", unicodedata.normalize("NFD", "données")):
        assert features(path, sheet=sheet) == (VALUES.tolist(), LABELS)
    with pytest.raises(InputError, match=r"no sheet 'test'.*'notes'"):
        features(path, sheet="test")


def test_folders_of_partitions_and_of_splits(tmp_path):
    pq.write_to_dataset(pa.table(NUMBERS), tmp_path / "parts", partition_cols=["label"])
    assert features(tmp_path / "parts") == (VALUES[[1, 0, 2]].tolist(), [0, 1, 1])
    for split in ("train", "test"):
        parquet(tmp_path / "splits" / f"{split}-00000-of-00001.parquet", NUMBERS)
    with pytest.raises(InputError, match="holds the splits test, train"):
        features(tmp_path / "splits")
    parquet(tmp_path / "parts" / "other.parquet", REVIEWS)
    with pytest.raises(InputError, match=r"other.parquet has the columns text, label"):
        features(tmp_path / "parts")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (datasets.DatasetDict(train=classed(["a", "b"]), test=classed(["a", "b"])), "splits train, test"),
        (pd.DataFrame({"text": []}), "holds no samples"),
        (["a film", ("a", "b")], "Sample 2 is a row of 2, but the first is one value"),
        (pa.table({"text": [b"good", b"tr\xe8s"]}), "row 2, column 'text': the bytes are not UTF-8"),
        (pa.table({"text": ["good"], "label": [[0, 1]]}), "neither a number nor a word"),
        ((TEXTS, [1, 0]), "sample has 3, label has 2"),
    ],
)
def test_bad_objects_are_named(source, message, tokenizer):
    with pytest.raises(InputError, match=message):
        sentences(source, tokenizer=tokenizer)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("d.parquet", "a,b\n1,2\n", "no Parquet or Arrow file"),
        ("d.parquet", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("d.xlsx", "a,b\n1,2\n", "cannot be read as a workbook"),
        ("d.sav", "", r"(?s)^(?!.*install lpcore_tasks).*no reader knows.*Parquet, Excel"),
    ],
)
def test_bad_files_are_named(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        features(write(tmp_path / name, content))


@pytest.mark.parametrize(("form", "tries"), [("parquet", 100), ("feather", 100), ("xlsx", 4)])
def test_a_damaged_file_gives_batches_or_a_message(tmp_path, form, tries):
    path, rng = FORMS[form](NUMBERS, tmp_path), np.random.default_rng(0)
    clean = path.read_bytes()
    for _ in range(tries):
        content = bytearray(clean)
        content[rng.integers(len(content))] = rng.integers(256)
        path.write_bytes(content)
        with contextlib.suppress(InputError):
            assert np.isfinite(features(path)[0]).all()


def test_small_files_that_expand_hugely_are_refused(tmp_path):
    repeated = pa.DictionaryArray.from_arrays(np.zeros(4000, np.int32), ["a" * 10**6])
    with pytest.raises(InputError, match="expands to more than 500 times"):
        read(parquet(tmp_path / "d.parquet", {"text": repeated}, compression="zstd"), STRING)
    path = workbook(tmp_path / "d.xlsx", a=rows_of(NUMBERS))
    with (
        zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive,
        archive.open("xl/padding", "w") as member,
    ):
        for _ in range(260):
            member.write(bytes(2**20))
    with pytest.raises(InputError, match="expands to more than 500 times"):
        features(path)


def test_a_stray_cell_far_away_is_named(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    with pytest.raises(InputError, match="stray cells"):
        features(saved(book.save, tmp_path / "d.xlsx"))


@pytest.mark.parametrize(("own", "other"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_names_match_in_either_unicode_form_and_texts_stay(tmp_path, own, other):
    text = unicodedata.normalize(own, "résumé,catégorie\ncafé,été\nthé,forêt\n")
    column, label, *names = unicodedata.normalize(other, "Résumé catégorie FORÊT été").split()
    chosen = {"text_columns": (column,), "label_column": label, "label_names": tuple(names)}
    [batch] = read(write(tmp_path / "d.csv", text), STRING, **chosen)
    assert batch.inputs["text"].tolist() == unicodedata.normalize(own, "café thé").split()
    assert batch.labels.tolist() == [1, 0]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_memory_does_not_hold_the_table(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(cells, "BLOCK_ROWS", 64)
    monkeypatch.setattr(cells, "KEPT_IN_MEMORY", 1)
    frame, path = (
        pl.DataFrame({"text": [f"{n} " * 200 + "end" for n in range(20_000)]}),
        tmp_path / f"d{suffix}",
    )
    {".csv": frame.write_csv, ".jsonl": frame.write_ndjson, ".parquet": frame.write_parquet}[suffix](path)
    tracemalloc.start()
    try:
        [column] = read_table(path, TableOptions()).columns
        assert all(cell.startswith(f"{n} ") for n, cell in enumerate(column))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(column) == len(frame)
    assert peak < frame.estimated_size() / 3


def test_a_late_row_decides_the_decimal_mark_and_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("lpcore_tasks.tables.features.BLOCK_CELLS", 64)
    monkeypatch.setattr(cells, "BLOCK_ROWS", 50)
    early = "a\tb\n" + "1.250\t2\n" * 400
    assert features(write(tmp_path / "d.tsv", early + "1,5\t2\n"))[0] == [[1250, 2]] * 400 + [[1.5, 2]]
    for last, message in (("x\t2", "'x' is not"), ("1e99\t2", "does not fit"), ("1\t2\t3", "3 columns")):
        with pytest.raises(InputError, match=f"line 402.*{message}"):
            features(write(tmp_path / "d.tsv", early + last))
    with pytest.raises(InputError, match=r"line 4002.*--encoding"):
        features(write(tmp_path / "d.tsv", "a\tb\n" + "1.5\t2\n" * 4000 + "é\t1", "cp1252"))
