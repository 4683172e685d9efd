"""Every form of data, and bad data."""

import io
import tracemalloc
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from attrs import evolve
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.lib import format as npy

from lpcore import Batch, Dataset, InputError, ReadRequest, SourceDescriptor, TensorSpec, hookimpl
from lpcore.config.settings import Settings
from lpcore.data.binding import forward
from lpcore.data.sources import open_source
from lpcore.data.spool import Spool, write_spool
from lpcore.readers.numpy_files import NumpyReader
from lpcore.readers.options import ArrayOptions
from lpcore.registry import Registry
from tests.core.support import EASY

DATA = EASY.data(50, labels=True)
X, Y = DATA["x"], DATA["labels"]
PAIRS = [(X[i : i + 8], Y[i : i + 8]) for i in range(0, 50, 8)]
SPECS = [TensorSpec("x", "float32", ("batch", 16))]
TOKENS = [
    TensorSpec("ids", "int64", ("batch", "length")),
    TensorSpec("attention_mask", "int64", (None, None)),
]
REGISTRY = Registry()
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def read(source, specs=SPECS, batch_size=8, **chosen):
    request = ReadRequest(specs, [], batch_size, Path("model"))
    return list(open_source("data", Settings(data=source, **chosen), request, REGISTRY).batches)


def saved(folder, name, save, *args, **named):
    save(folder / name, *args, **named)
    return folder / name


def function(folder):
    np.savez(folder / "beside.npz", **DATA)
    (folder / "mine.py").write_text(
        "import pathlib, numpy\n"
        "def batches():\n"
        "    data = numpy.load(pathlib.Path(__file__).with_name('beside.npz'))\n"
        "    yield {'x': data['x']}, data['labels']\n"
    )
    return f"{folder / 'mine.py'}:batches"


LABELLED = {
    "npz": lambda folder: saved(folder, "d.npz", np.savez, **DATA),
    "compressed": lambda folder: saved(folder, "d.npz", np.savez_compressed, **DATA),
    "column-major": lambda folder: saved(folder, "d.npz", np.savez, x=np.asfortranarray(X), labels=Y),
    "big-endian doubles": lambda folder: saved(folder, "d.npz", np.savez, x=X.astype(">f8"), labels=Y),
    "another name": lambda folder: saved(folder, "d.npz", np.savez, images=X, Label=Y),
    "unused arrays": lambda folder: saved(folder, "d.npz", np.savez, **DATA, classes=np.arange(8)),
    "function in a file": function,
    "function": lambda _: lambda: PAIRS,
    "dict": lambda _: DATA,
    "pair": lambda _: (X, Y),
    "pair of dict and list": lambda _: ({"x": X}, Y.tolist()),
    "list of pairs": lambda _: PAIRS,
    "tuple of pairs": lambda _: ((X[:9], Y[:9]), (X[9:], Y[9:])),
    "lists, as from a DataLoader": lambda _: [list(pair) for pair in PAIRS],
    "dicts": lambda _: [{"x": x, "labels": y} for x, y in PAIRS],
    "one-shot generator": lambda _: (pair for pair in PAIRS),
}
UNLABELLED = {
    "npy": lambda folder: saved(folder, "d.npy", np.save, X),
    "array": lambda _: X,
    "list of arrays": lambda _: [x for x, _ in PAIRS],
    "with an empty batch": lambda _: [X[:0], X],
}


@pytest.mark.parametrize("form", [*LABELLED, *UNLABELLED])
def test_every_form_gives_the_same_samples(form, tmp_path):
    batches = read((LABELLED | UNLABELLED)[form](tmp_path))
    np.testing.assert_array_equal(np.concatenate([b.inputs["x"] for b in batches]), X, strict=True)
    if form in LABELLED:
        np.testing.assert_array_equal(np.concatenate([b.labels for b in batches]), Y)
    else:
        assert all(batch.labels is None for batch in batches)


def test_the_metric_is_the_same_for_any_batching(tune):
    goal = {"max_loss": "50%", "toy": evolve(EASY, damage=0.1), "calib": EASY.data(seed=1)}
    results = [
        tune(data=DATA, batch_size=1, **goal),
        tune(data=(pair for pair in PAIRS), **goal),
        tune(data=PAIRS, **goal | {"toy": evolve(goal["toy"], fixed_batch=3)}),
    ]
    (metric,) = {result.details["best"]["metric"] for result in results}
    assert 0.5 < metric < 1
    assert {result.details["certainty"]["samples"] for result in results} == {50}


def test_a_fixed_batch_size_cannot_be_overridden(tune):
    with pytest.raises(InputError, match="only takes batches of 4"):
        tune(evolve(EASY, fixed_batch=4), batch_size=8)


@pytest.mark.parametrize("side", [1, -1], ids=["padded at the end", "padded at the start"])
@pytest.mark.parametrize(("length", "fed"), [("t", [(2, 2), (2, 4), (1, 1)]), (4, [(2, 4), (2, 4), (1, 4)])])
def test_a_batch_with_a_run_size_goes_in_pieces_without_their_padding(side, length, fed):
    mask = (np.arange(4) < np.array([[1], [2], [4], [3], [1]]))[:, ::side]
    ids, shapes = mask * np.arange(1, 21).reshape(5, 4), []

    class Doubling:
        inputs = (TensorSpec("ids", "int64", ("n", length)),)

        def run(self, inputs):
            shapes.append(inputs["ids"].shape)
            return {"tokens": 2 * inputs["ids"][..., None], "sums": inputs["ids"].sum(1)}

    outputs = forward(Doubling(), Batch({"ids": ids}, None, mask, {"run_size": np.full(5, 2)}))
    assert shapes == fed
    assert outputs["tokens"].tolist() == (2 * ids[..., None]).tolist()
    assert outputs["sums"].tolist() == ids.sum(1).tolist()


def test_inputs_bind_by_name_and_not_by_order():
    ids, mask = np.full((2, 3), 7, np.int32), np.array([[1, 1, 0], [1, 0, 0]])
    (batch,) = read({"attention_mask": mask, "ids": ids}, TOKENS)
    np.testing.assert_array_equal(batch.inputs["ids"], ids.astype(np.int64), strict=True)
    np.testing.assert_array_equal(batch.mask, mask == 1)
    with pytest.raises(InputError, match=r"no array for the input 'ids'(.|\n)*tokens: int32\[2, 3\]"):
        read({"attention_mask": mask, "tokens": ids}, TOKENS)


def with_value(array, index, value):
    array = array.astype(np.result_type(array, value))
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (X[:0], "no samples"),
        ([], "no samples"),
        ({}, "no samples"),
        (X[:, :5], r"expects  x: float32\[batch, 16\]\n.*float32\[32, 5\]"),
        (list(X), "axis of samples missing"),
        (X.astype(str), "wrong type"),
        (X.astype(complex), "wrong type"),
        (X.astype(float) * 1e300, "cannot hold"),
        (with_value(X, (40, 3), np.nan), "after 32 good samples.*NaN"),
        ((X, with_value(Y, 40, np.nan)), "labels hold NaN"),
        ((X, with_value(Y, 49, 8)), "label 8 is out of range.*--label-shift"),
        ((X, with_value(Y, 49, -1)), "label -1 is out of range"),
        ((X, Y[:49]), "x has 50|inputs has 50"),
        ([(X, Y[:49])], r"labels \(int64\[49\]\).*scores\[\d+, 8\]"),
        ((X, Y + 0.5), "not plainly a classifier"),
        ((X, Y.astype(str)), "class numbers"),
        ([PAIRS[0], X], "Some batches have labels"),
        ([(X, Y, Y)], "has 3 parts"),
        ([[[0.0] * 16, [0.0]]], "differ in shape"),
        ([None], "Expected an array"),
        (3, "found int"),
        (lambda: 1 / 0, r"test_data\.py:\d+: ZeroDivisionError"),
        ("missing.npz", "no such file"),
        ("missing.py:batches", "does not exist"),
        (__file__, "name the function too"),
    ],
)
def test_bad_data_is_one_clear_message_and_leaves_nothing(tune, tmp_path, data, words):
    with pytest.raises(InputError, match=words):
        tune(out=tmp_path / "out", data=data)
    assert not (tmp_path / "out").exists()


def test_the_first_batch_is_checked_before_the_rest_is_read(tune):
    rest = iter([X] * 5)
    with pytest.raises(InputError, match="wrong shape"):
        tune(data=(batch for part in ([X[:, :5]], rest) for batch in part))
    assert len(list(rest)) == 5


def test_shifted_labels_are_noticed_and_can_be_mended(tune):
    data = {"x": X, "labels": Y + 1}
    assert tune(data=data, label_shift=-1, max_loss="20%").details["baseline"]["metric"] == 1
    with pytest.raises(InputError, match=r"constant answer.*--label-shift"):
        tune(data=(X, (Y + 1) % 8))


def test_data_streams_from_its_file_to_the_spool_and_back(tmp_path):
    np.savez_compressed(tmp_path / "d.npz", x=np.zeros((400_000, 16), np.float32))
    request = ReadRequest(SPECS, [], 2000, Path())
    batches = open_source("data", Settings(data=tmp_path / "d.npz"), request, REGISTRY).batches
    tracemalloc.start()
    try:
        write_spool(tmp_path / "spool", batches)
        with closing(Spool(tmp_path / "spool")) as spool:
            assert sum(batch.inputs["x"].nbytes for batch in spool) == 25_600_000
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


def test_an_object_array_is_refused_without_being_unpickled(tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.savez(tmp_path / "d.npz", x=np.array([Touches()]))
    with pytest.raises(InputError, match="Python objects"):
        read(tmp_path / "d.npz")
    assert not (tmp_path / "ran").exists()


def header(shape, descr="<f4"):
    npy.write_array_header_1_0(file := io.BytesIO(), {"descr": descr, "fortran_order": False, "shape": shape})
    return file.getvalue()


def test_an_archive_that_expands_too_far_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "d.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", header((2**30, 16)))
        archive.filelist[0].file_size = 2**36
    with pytest.raises(InputError, match="expands to more than 500 times"):
        read(tmp_path / "d.npz")


@pytest.mark.parametrize("content", [header((10**12, 16)), header((10**12, 0)), header((-1, 16)), b""])
def test_a_header_that_promises_what_is_not_there_is_refused(tmp_path, content):
    (tmp_path / "d.npy").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read(tmp_path / "d.npy", [TensorSpec("x", "float32", None)])


def test_an_npy_whose_values_look_like_the_end_of_an_archive_is_read(tmp_path):
    values = np.frombuffer(b"PK\x05\x06" + bytes(18), np.uint8)[None]
    np.save(tmp_path / "d.npy", values)
    (batch,) = read(tmp_path / "d.npy", [TensorSpec("x", "uint8", None)])
    np.testing.assert_array_equal(batch.inputs["x"], values)


@seeded
@given(
    array=arrays.arrays(
        arrays.integer_dtypes() | arrays.floating_dtypes() | arrays.boolean_dtypes(),
        arrays.array_shapes(max_dims=4),
    ),
    order=st.sampled_from("CF"),
    save=st.sampled_from([np.savez, np.savez_compressed]),
    batch_size=st.integers(1, 7),
)
def test_any_numeric_array_is_read_as_it_was_saved(tmp_path_factory, array, order, save, batch_size):
    path = saved(tmp_path_factory.getbasetemp(), "any.npz", save, x=np.asarray(array, order=order))
    batches = NumpyReader(ArrayOptions()).read(path, ReadRequest(SPECS, [], batch_size, Path())).batches
    np.testing.assert_array_equal(np.concatenate([batch.inputs["x"] for batch in batches]), array)


@settings(seeded, max_examples=400)
@given(
    save=st.sampled_from([np.save, np.savez, np.savez_compressed]),
    edits=st.lists(st.tuples(st.integers(-130, 190), st.integers(0, 255)), max_size=3),
    length=st.none() | st.integers(0, 500),
)
def test_a_damaged_file_is_refused_or_still_holds_samples(tmp_path_factory, save, edits, length):
    save(file := io.BytesIO(), X[:4])
    content = bytearray(file.getvalue())
    for place, byte in edits:
        content[place] = byte
    (path := tmp_path_factory.getbasetemp() / "damaged.npz").write_bytes(content[:length])
    try:
        (batch,) = read(path)
    except InputError:
        return
    assert batch.inputs["x"].shape[1:] == (16,)
    if save is not np.save:  # an archive has checksums
        np.testing.assert_array_equal(batch.inputs["x"], X[:4])


@pytest.mark.parametrize(
    ("name", "chosen"), [("y", {}), ("Targets", {}), ("truth", {"label_column": "truth"})]
)
def test_labels_are_found_under_other_names_and_the_roles_are_told(tune, tmp_path, caplog, name, chosen):
    np.savez(tmp_path / "d.npz", x=X, index=np.arange(50), **{name: Y})
    with caplog.at_level("INFO", "lpcore"):
        assert tune(data=tmp_path / "d.npz", max_trials=1, **chosen).details["metric"] == "top1"
    assert f"inputs: x. As labels: {name}. Not used: index." in caplog.text


def test_an_array_that_may_be_the_labels_is_asked_about(tune):
    with pytest.raises(InputError, match=r"'truth', which may be the labels.*--label-column"):
        tune(data={"x": X, "truth": Y})
    assert tune(data={"x": X, "truth": Y}, label_column="none", max_trials=1).details["metric"] == "closeness"


class Words:
    """An outside reader of sets of words."""

    def read(self, source, request):
        lengths = np.array([[len(word)] * 16 for word in sorted(source)])
        return Dataset([Batch({"x": lengths})], "fidelity", {"vocab.txt": Path("words")})


def test_objects_reach_only_the_readers_that_ask_for_them():
    asked = []

    class Plugin:
        @hookimpl
        def lpcore_readers(self):
            return [
                SourceDescriptor("paths", "", Words, accepts=asked.append),
                SourceDescriptor(
                    "words",
                    "",
                    Words,
                    accepts=asked.append,
                    accepts_object=lambda data, _: isinstance(data, set),
                ),
            ]

    request, registry = ReadRequest(SPECS, [], 8, Path("model")), Registry([Plugin()])
    for source in ({"a", "bcd"}, lambda: {"a", "bcd"}):
        dataset = open_source("data", Settings(data=source), request, registry)
        assert [batch.inputs["x"][:, 0].tolist() for batch in dataset.batches] == [[1, 3]]
        assert (dataset.metric, dataset.companions) == ("fidelity", {"vocab.txt": Path("words")})
    assert len(list(open_source("data", Settings(data=PAIRS), request, registry).batches)) == len(PAIRS)
    assert not asked


def test_the_label_array_is_found_in_either_unicode_form():
    batches = read({"x": X, "e\u0301tat": Y}, set={"numpy": {"label_column": "\xe9tat"}})
    np.testing.assert_array_equal(np.concatenate([batch.labels for batch in batches]), Y)
