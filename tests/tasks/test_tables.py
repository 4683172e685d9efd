import json

import numpy as np
import pytest

from lpcore import InputError, TensorSpec
from lpcore_tasks.files import read_text
from lpcore_tasks.sniffing import reader_for
from tests.tasks.support import TEXT_INPUTS, floats, labels_of, read, tokens, write, write_tokenizer

TWO_CLASSES = [floats("logits", "n", 2)]
EXPECTED = ["[CLS] good , very good [SEP]", "[CLS] bad film [SEP]", "[CLS] a good film [SEP]"], [1, 0, 1]
CLEAN = "sentence\tlabel\ngood, very good\t1\nbad film\t0\na good film\t1\n"


def sentences(path, outputs=TWO_CLASSES, **options):
    batches, _ = read(path, TEXT_INPUTS, outputs, **options)
    return [tokens(ids) for batch in batches for ids in batch.inputs["input_ids"]], labels_of(batches)


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("a.tsv", CLEAN, "utf-8"),
        ("a.TSV", CLEAN.upper(), "utf-8-sig"),
        ("a.txt", CLEAN.replace("\n", "\r\n"), "utf-16"),
        ("a.csv", CLEAN.replace("\t", ";").replace("\n", "\r"), "utf-8"),
        ("a.csv", "sep=|\n" + CLEAN.replace("\t", "|"), "utf-8"),
        ("a.tsv", "Reviews, final\n\n" + CLEAN.replace("\n", "\n\t\n\n"), "utf-8"),
        ("a.tsv", CLEAN.partition("\n")[2], "utf-8"),
        ("a.tsv", CLEAN.replace("sentence", "Kritik").replace("label", "Urteil"), "utf-8"),
        (
            "a.csv",
            'Run 3,May\n,Label,Text\n0,1.0,"good,\nvery good"\n1,0.0,bad film\n2,1.0,a good film',
            "utf-8",
        ),
        ("a.csv", 'text, label,\n"good, very good", TRUE,\nbad film, FALSE,\na good film, TRUE,\n', "utf-8"),
        ("a.tsv", CLEAN.replace("\t1", "\tYes").replace("\t0", "\tno"), "utf-8"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, tokenizer, name, text, encoding):
    assert sentences(write(tmp_path / name, text, encoding), tokenizer=tokenizer) == EXPECTED


@pytest.mark.parametrize("as_array", [False, True])
def test_json_records(tmp_path, tokenizer, as_array):
    rows = [line.split("\t") for line in CLEAN.splitlines()[1:]]
    records = [{"id": n, "text": text, "label": int(label)} for n, (text, label) in enumerate(rows)]
    content = json.dumps(records, indent=1) if as_array else "\n\n".join(map(json.dumps, records))
    assert sentences(write(tmp_path / "a.json", content), tokenizer=tokenizer) == EXPECTED


def test_a_legacy_encoding_must_be_named(tmp_path, tokenizer):
    path = write(tmp_path / "a.tsv", CLEAN.replace("very", "véry"), "cp1252")
    with pytest.raises(InputError, match=r"line 2.*--encoding cp1252"):
        sentences(path, tokenizer=tokenizer)
    assert sentences(path, tokenizer=tokenizer, encoding="cp1252") == EXPECTED


def test_bare_quote_marks_swallow_no_row(tmp_path, tokenizer):
    path = write(tmp_path / "a.tsv", 'text\tlabel\n"good film\t1\nbad film"\t0\n')
    assert sentences(path, tokenizer=tokenizer) == (
        ['[CLS] " good film [SEP]', '[CLS] bad film " [SEP]'],
        [1, 0],
    )


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_one_column_keeps_its_commas(tmp_path, tokenizer, name):
    path = write(tmp_path / name, "text\ngood, very good\nbad, very bad\n")
    assert sentences(path, tokenizer=tokenizer) == ([EXPECTED[0][0], "[CLS] bad , very bad [SEP]"], None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no samples"),
        ("text,label\n", "no samples"),
        ("text,label\n,1\n ,0\n", "column 'text' is empty"),
        ("text,label\nbad film,0\ngood, very good,1\na film,1\n", "line 3, has 3 columns"),
        ('text,label\n"bad, film,0\ngood film,1\na film,1\n', "line 2.*quote"),
        ("text,label\nbad film,0\ngood film,\na film,1\n", "line 3.*label is missing"),
        ("text,label\nbad film,0\ngood film,NaN\na film,1\n", "line 3.*label is missing"),
        ("text,label\nbad film,0\ngood film,one\na film,1\n", "line 3.*'one' is not a number"),
        ("text,label\na film,x\nbad film,y\ngood film,z\n", "3 words.*--label-names"),
        ("text,stars,votes\na film,1,2\nbad film,0,4\n", "'stars', 'votes'.*--label-column"),
        ("a film,bad film,good film,1\n", "--text-columns"),
        ("A bad film.,#DIV/0!\nA film.,1\nA good film.,1\n", "line 1.*is not a number"),
        ("text,label\na film,1\ngood film,1\nTotal,2\n", "line 4, is a row of totals"),
        ("text,label,label\na film,1,0\n", "several columns named"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, tokenizer, text, message):
    with pytest.raises(InputError, match=message):
        sentences(write(tmp_path / "a.csv", text), tokenizer=tokenizer)


def test_columns_by_flag(tmp_path, tokenizer):
    path = write(tmp_path / "a.csv", "title,body,stars,votes\na film,bad film,1,0\n")
    chosen = sentences(path, tokenizer=tokenizer, text_columns=("BODY", "1"), label_column="votes")
    assert chosen == (["[CLS] bad film [SEP] a film [SEP]"], [0])
    assert sentences(path, tokenizer=tokenizer, label_column="none")[1] is None
    with pytest.raises(InputError, match=r"no column 'vote'.*'votes'"):
        sentences(path, tokenizer=tokenizer, label_column="vote")


def test_unused_and_empty_texts_are_reported(tmp_path, tokenizer, caplog):
    path = write(tmp_path / "a.csv", "label,title,text\n1,a film,good\n0,the film\n")
    assert sentences(path, tokenizer=tokenizer) == (["[CLS] good [SEP]", "[CLS] [SEP]"], [1, 0])
    assert "'title' is not used" in caplog.text
    assert "samples 2 is empty" in caplog.text


def test_words_follow_the_option_then_the_config_then_the_alphabet(tmp_path, tokenizer, caplog):
    path = write(tmp_path / "a.csv", "text,label\na film,Very-Bad\ngood film,good\n")
    configured = write_tokenizer(tmp_path / "model", ["VERY_BAD", "GOOD"])
    assert sentences(path, tokenizer=configured)[1] == [0, 1]
    assert sentences(path, tokenizer=configured, label_names=("good", "very bad"))[1] == [1, 0]
    assert not caplog.messages
    assert sentences(path, tokenizer=tokenizer)[1] == [1, 0]
    assert "alphabetical order (good, very bad)" in caplog.text


def features(tmp_path, text, inputs, outputs=TWO_CLASSES, name="a.csv", /, **options):
    [batch], default = read(write(tmp_path / name, text), inputs, outputs, 100, **options)
    return {name: array.tolist() for name, array in batch.inputs.items()}, labels_of([batch]), default


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2000.25,1\n3,4,0\n",
        "1,1.5,-2000.25\n0,3,4\n",
        "a;b;Target\n1,5;-2.000,25;1\n3;4;0\n",
        "a\tb\tsick\n1,5\t−2\xa0000,25\t1\n3,0\t4,0\t0\n",
        'id,y,a,b\n7,1,1.5,"-2,000.25"\n8,0,3e0,+4\n',
        "0,1,label\n1.5,-2000.25,1\n3,4,0\n",
        "Width of the sepal in cm.,Net worth,Is it a good one?\n1.5,-2000.25,1\n3,4,0\n",
        ",0,1,2\n0,1.5,-2000.25,1\n1,3,4,0\n",
    ],
)
def test_numbers_in_any_locale(tmp_path, text):
    assert features(tmp_path, text, [floats("x", "n", 2)]) == ({"x": [[1.5, -2000.25], [3, 4]]}, [1, 0], None)


@pytest.mark.parametrize(
    ("text", "decimal", "value"), [("1,250;2", "comma", 1.25), ("1.250;2", "comma", 1250)]
)
def test_an_ambiguous_decimal_mark_is_not_guessed(tmp_path, text, decimal, value):
    with pytest.raises(InputError, match=r"line 2.*table.decimal"):
        features(tmp_path, f"a;b\n{text}\n", [floats("x", "n", 2)])
    assert features(tmp_path, f"a;b\n{text}\n", [floats("x", "n", 2)], decimal=decimal)[0] == {
        "x": [[value, 2]]
    }


def test_several_inputs_by_order_by_name_and_by_option(tmp_path):
    inputs, score = [floats("dense", "n", 2), TensorSpec("user", "int64", ("n",))], [floats("prob", "n", 1)]
    expected = {"dense": [[0.5, 2], [1, 3]], "user": [7, 9]}, [0, 1], "auc"
    assert features(tmp_path, "0,0.5,2,7\n1,1,3,9\n", inputs, score) == expected
    assert features(tmp_path, "user,a,b,click\n7,0.5,2,0\n9,1,3,1\n", inputs, score) == expected
    chosen = {"inputs": {"dense": "3-4", "user": "1"}, "label_column": "2"}
    assert features(tmp_path, "7,0,0.5,2,5\n9,1,1,3,5\n", inputs, score, **chosen) == expected
    lines = '{"dense": [0.5, 2], "user": 7, "label": 0}\n{"dense": [1, 3], "user": 9, "label": 1}'
    assert features(tmp_path, lines, inputs, score, "a.jsonl") == expected


def test_real_labels_default_to_rmse_and_a_needed_column_is_asked_about(tmp_path):
    text, score = "a,score\n1,0.5\n", [floats("p", "n")]
    assert features(tmp_path, text, [floats("x", "n", 1)], score) == ({"x": [[1]]}, [0.5], "rmse")
    with pytest.raises(InputError, match=r"'score'.*--label-column"):
        features(tmp_path, text, [floats("x", "n", 2)], score)
    unlabelled = features(tmp_path, text, [floats("x", "n", 2)], score, label_column="none")
    assert unlabelled == ({"x": [[1, 0.5]]}, None, None)


def test_labels_never_stand_in_for_a_missing_feature(tmp_path):
    with pytest.raises(InputError, match="1 columns of features"):
        features(tmp_path, "a,label\n0.5,1\n0.7,0\n", [floats("x", "n", 2)])
    for name in ("index", "empty"):  # which would otherwise be passed over
        text = f"a,{name},label\n0.5,{'3' * (name == 'index')},1\n"
        found = features(tmp_path, text, [floats("x", "n", 2)], missing=3)
        assert found == ({"x": [[0.5, 3]]}, [1], None)


@pytest.mark.parametrize("text", ["1,0.5,230.5\n0,0.7,410\n", "a,score,b\n0.5,0.3,1\n0.7,0.9,0\n"])
def test_a_feature_is_not_taken_for_the_label(tmp_path, text):
    with pytest.raises(InputError, match="--label-column"):
        features(tmp_path, text, [floats("x", "n", 2)], [floats("y", "n", 1)])


def test_the_columns_roles_are_told(tmp_path, caplog):
    with caplog.at_level("INFO", "lpcore"):
        features(tmp_path, "id,a,b,label\n7,1,2,0\n", [floats("x", "n", 2)])
    assert "inputs: 'a', 'b' as x. As labels: 'label'. Not used: 'id'." in caplog.text


@pytest.mark.parametrize(
    ("text", "dtype", "message"),
    [
        ("a,b\n1,2\n3,\n", "float32", "line 3, column 'b'.*table.missing"),
        ("a,b\n1,2\n3,nan\n", "float32", "line 3.*'nan' is not a number"),
        ("a,b\n1,2\n3,4.5\n", "int64", "line 3.*'4.5' does not fit"),
        ("a,b\n1,2\n3,9007199254740993\n", "int64", "line 3.*does not fit"),
        ("1,5,0\n0,6,1\n", "float32", "--label-column"),
        ("1,2,3,4,5\n", "float32", "5 columns of features"),
    ],
)
def test_unfit_numbers(tmp_path, text, dtype, message):
    with pytest.raises(InputError, match=message):
        features(tmp_path, text, [TensorSpec("x", dtype, ("n", 2))])


def test_empty_cells_can_be_filled(tmp_path):
    filled = features(tmp_path, "a,b\n1,\nNA,4\n", [floats("x", "n", 2)], missing=-1)
    np.testing.assert_array_equal(filled[0]["x"], [[1, -1], [-1, 4]])


RUSSIAN = "text\tlabel\nПривет\t1\nПока\t0\n"  # noqa: RUF001


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "cp1251"])
def test_a_file_without_a_mark_is_never_guessed_at(tmp_path, encoding):
    path = write(tmp_path / "a.txt", RUSSIAN.partition("\n")[2], encoding)
    assert reader_for(path) == "table"
    with pytest.raises(InputError, match="--encoding"):
        read_text(path)
    assert read_text(path, encoding) == RUSSIAN.partition("\n")[2]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("named", [None, "cp1252"])
def test_a_byte_order_mark_decides(tmp_path, encoding, named):
    assert read_text(write(tmp_path / "a.tsv", "\ufeff" + RUSSIAN, encoding), named) == RUSSIAN
