"""Images from Python objects and from Parquet files."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import lpcore_tasks
from lpcore import InputError, ReadRequest
from tests.tasks.support import floats, labels_of, picture, write

pa, pq, pd, pl, datasets = map(
    pytest.importorskip, ("pyarrow", "pyarrow.parquet", "pandas", "polars", "datasets")
)

REQUEST = ReadRequest(
    [floats("input", "n", 3, 8, 8)], [floats("logits", "n", 2)], 100, Path("nowhere/m.onnx")
)
LABELS = [1, 0]


def read(source, **options):
    [reader] = [
        each
        for each in lpcore_tasks.lpcore_readers()
        if (
            each.accepts(source)
            if isinstance(source, Path)
            else each.accepts_object and each.accepts_object(source, REQUEST)
        )
    ]
    dataset = reader.create(reader.options(preprocess="raw", **options)).read(source, REQUEST)
    [batch] = dataset.batches
    return batch


@pytest.fixture
def paths(tmp_path):
    return [picture(tmp_path / f"{shade}.png", (shade,) * 3) for shade in (1, 2)]


def opened(paths):
    return [Image.open(path).copy() for path in paths]


def stored(paths):
    return [{"bytes": path.read_bytes(), "path": "gone.png"} for path in paths]


def dataset(cells):
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=["cat", "dog"]))
    return datasets.Dataset.from_dict({"image": cells, "label": LABELS}, features)


def parquet(path, **columns):
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


UNLABELLED = {
    "paths": lambda paths: paths,
    "strings": lambda paths: list(map(str, paths)),
    "images": opened,
    "mixed": lambda paths: [opened(paths)[0], paths[1]],
    "series": lambda paths: pd.Series(paths),
}
LABELLED = {
    "path pairs": lambda paths: list(zip(paths, LABELS, strict=True)),
    "image pairs": lambda paths: list(zip(opened(paths), ["dog", "cat"], strict=True)),
    "two lists": lambda paths: (opened(paths), np.array(LABELS)),
    "dicts": lambda paths: [{"image": i, "label": n} for i, n in zip(opened(paths), LABELS, strict=True)],
    "pandas paths": lambda paths: pd.DataFrame({"label": LABELS, "file": paths}, index=[7, 3]),
    "pandas images": lambda paths: pd.DataFrame({"image": opened(paths), "label": LABELS}),
    "pandas bytes": lambda paths: pd.DataFrame({"image": stored(paths), "label": LABELS}),
    "polars paths": lambda paths: pl.DataFrame({"file": list(map(str, paths)), "label": LABELS}),
    "polars bytes": lambda paths: pl.DataFrame({"image": stored(paths), "label": LABELS}),
    "dataset bytes": lambda paths: dataset(stored(paths)),
    "dataset paths": lambda paths: dataset(list(map(str, paths))),
    "dataset selection": lambda paths: (
        dataset(stored(paths)[::-1]).select([1, 0]).remove_columns("label").add_column("y", LABELS)
    ),
    "streamed dataset": lambda paths: dataset(stored(paths)).to_iterable_dataset(),
    "parquet bytes": lambda paths: parquet(
        paths[0].parent / "a.parquet", origin=["x.jpg", "y.jpg"], img=stored(paths), kind=LABELS
    ),
    "parquet shards": lambda paths: (
        parquet(paths[0].parent / "data/0.parquet", image=stored(paths), label=LABELS).parent
    ),
    "parquet paths": lambda paths: parquet(
        paths[0].parent / "a.parquet", file=["1.png", "2.png"], label=LABELS
    ),
    "metadata.parquet": lambda paths: (
        parquet(paths[0].parent / "metadata.parquet", file_name=["1.png", "2.png"], label=LABELS).parent
    ),
}


@pytest.mark.parametrize("form", UNLABELLED | LABELLED)
def test_each_form_gives_the_images_and_their_labels(paths, form):
    batch = read((UNLABELLED | LABELLED)[form](paths))
    assert batch.inputs["input"][:, 0, 0, 0].tolist() == [1, 2]
    assert labels_of([batch]) == (LABELS if form in LABELLED else None)


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [
        ("jpg", "RGB"),
        ("jpg", "CMYK"),
        ("png", "P"),
        ("png", "LA"),
        ("png", "I;16"),
        ("tif", "RGB"),
        ("webp", "RGBA"),
    ],
)
def test_an_image_gives_what_its_file_gives(tmp_path, suffix, mode):
    pixels, exif = np.random.default_rng(0).integers(0, 256, (20, 12, 3), np.uint8), Image.Exif()
    image = (
        Image.fromarray(pixels[..., 0] * np.uint16(257))
        if mode == "I;16"
        else Image.fromarray(pixels).convert(mode)
    )
    exif[0x0112] = 6
    image.save(path := tmp_path / f"a.{suffix}", exif=exif)
    expected = read([path])
    assert expected.extras["placement"][0, :2].tolist() == [20, 12]
    with Image.open(path) as given:
        for source in ([given], [given], stored([path])):
            np.testing.assert_array_equal(read(source).inputs["input"], expected.inputs["input"])


def test_masks_may_be_images_or_bytes_too(tmp_path, paths):
    masks = [picture(tmp_path / f"mask{value}.png", value, mode="L") for value in (3, 4)]
    pairs = list(zip(opened(paths), opened(masks), strict=True))
    for source in (pairs, parquet(tmp_path / "a.parquet", label=stored(masks), image=stored(paths))):
        batch = read(source)
        assert (batch.inputs["input"][:, 0, 0, 0].tolist(), batch.labels[:, 0, 0].tolist()) == (
            [1, 2],
            [3, 4],
        )


def test_a_bad_sample_is_named(tmp_path, paths):
    with pytest.raises(InputError, match=r"row 2.*'gone.png' is not in"):
        read([paths[0], "gone.png"])
    with pytest.raises(InputError, match=r"row 2.*the image is missing"):
        read(pd.DataFrame({"image": [*stored(paths[:1]), None], "label": LABELS}))
    with pytest.raises(InputError, match=r"row 2.*is not a readable image"):
        read(stored([paths[0], write(tmp_path / "text.png", "<html>")]))
