import subprocess
import sys
import unicodedata

import numpy as np
import pytest
from PIL import Image

from lpcore import InputError, ReadRequest, TensorSpec
from lpcore_tasks.images.reader import ImageReader
from lpcore_tasks.options import ImageListOptions
from tests.tasks.support import floats, labels_of, picture, read, write

SMALL = [floats("input", "n", 3, 8, 8)]
TWO_CLASSES = [floats("logits", "n", 2)]
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def images(path, inputs=SMALL, outputs=TWO_CLASSES, preprocess="raw", **options):
    return read(path, inputs, outputs, 100, preprocess=preprocess, **options)[0]


def first(path, inputs=SMALL, **options):
    return images(path, inputs, **options)[0].inputs[inputs[0].name][0]


def processor(folder, name, **settings):
    return write(
        folder / "preprocessor_config.json", {"image_processor_type": f"{name}ImageProcessor", **settings}
    )


def noise(path, width, height):
    path.parent.mkdir(exist_ok=True)
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8))
    image.save(path)
    return image


@pytest.mark.parametrize(
    ("size", "resized", "corner"),
    [
        ((500, 375), (341, 256), (58, 16)),
        ((300, 300), (256, 256), (16, 16)),
        ((227, 227), (227, 227), (1, 1)),
    ],
)
def test_imagenet_resizes_then_crops_unless_the_image_is_prescaled(tmp_path, size, resized, corner):
    image = noise(tmp_path / "a.png", *size).resize(resized, Image.Resampling.BILINEAR)
    expected = (np.asarray(image.crop((*corner, corner[0] + 224, corner[1] + 224))) / 255 - MEAN) / STD
    np.testing.assert_allclose(
        first(tmp_path, [floats("x", 1, 224, 224, 3)], preprocess="imagenet"), expected, 1e-6
    )
    open_size = first(tmp_path, [floats("x", "n", 3, "h", "w")], preprocess="ImageNet")
    np.testing.assert_allclose(open_size, expected.transpose(2, 0, 1), 1e-6)


def test_yolo_letterboxes(tmp_path):
    picture(tmp_path / "a.png", (255, 255, 255), (32, 16))
    [batch] = images(tmp_path, preprocess="yolo")
    assert (batch.inputs["input"][0, 0, :, 0] * 255).round().tolist() == [114] * 2 + [255] * 4 + [114] * 2
    assert batch.extras["placement"].tolist() == [[32, 16, 0.25, 0.25, 0, 2]]


def test_a_preset_is_not_mistaken_for_a_folder_of_its_name(tmp_path):
    (folder := tmp_path / "imagenet").mkdir()
    picture(folder / "a.png")
    assert first(folder, preprocess=str(folder)).tolist() == first(folder, preprocess="imagenet").tolist()


def test_options_override_a_preset_and_integer_inputs_get_plain_pixels(tmp_path):
    picture(tmp_path / "a.png")
    custom = first(tmp_path, preprocess=None, scale=0.5, mean=(5, 0, 0), std=(2,), channels="bgr")
    assert custom[:, 0, 0].tolist() == [10, 25, 50]
    assert first(tmp_path, preprocess="imagenet", scale=1, mean=(0,), std=(1,))[:, 0, 0].tolist() == [
        200,
        100,
        50,
    ]
    assert first(tmp_path, [TensorSpec("x", "uint8", (1, 4, 4, 3))], preprocess=None)[0, 0].tolist() == [
        200,
        100,
        50,
    ]
    assert first(tmp_path, [floats("x", 1, 1, 4, 6)]).tolist() == [[[124] * 6] * 4]


@pytest.mark.parametrize(
    ("name", "config", "resized", "box"),
    [
        ("ViT", {"size": 16}, (16, 16), (0, 0, 16, 16)),
        ("ViT", {"size": {"height": 12, "width": 20}}, (20, 12), (0, 0, 20, 12)),
        ("ConvNext", {"size": 14, "crop_pct": 0.875, "resample": 3}, (32, 16), (9, 1, 23, 15)),
        ("MobileNetV2", {"size": {"shortest_edge": 20}, "crop_size": 16}, (40, 20), (12, 2, 28, 18)),
        ("DeiT", {"size": 20, "crop_size": 16, "resample": 2}, (20, 20), (2, 2, 18, 18)),
        ("Beit", {"size": 20, "crop_size": 16, "resample": 2}, (20, 20), (0, 0, 20, 20)),
        ("Detr", {"size": {"shortest_edge": 20, "longest_edge": 30}}, (30, 15), (0, 0, 30, 15)),
    ],
)
def test_hugging_face_configs(tmp_path, name, config, resized, box):
    image = noise(tmp_path / "data/a.png", 64, 32).resize(resized, config.get("resample", 2)).crop(box)
    path = processor(tmp_path, name, **config, image_mean=[0.5] * 3, image_std=[0.25] * 3)
    inputs = [floats("pixel_values", "n", "h", "w", 3), TensorSpec("pixel_mask", "int64", ("n", "h", "w"))]
    for source in ({"preprocess": str(path)}, {"preprocess": None, "model": tmp_path / "model.onnx"}):
        [batch] = images(tmp_path / "data", inputs, **source)
        np.testing.assert_allclose(
            batch.inputs["pixel_values"][0], (np.asarray(image) / 255 - 0.5) * 4, atol=1e-6
        )
        assert batch.inputs["pixel_mask"].shape == (1, *image.size[::-1])


@pytest.mark.parametrize(
    ("name", "mode", "colour", "expected"),
    [
        ("grey.png", "L", 90, [90] * 3),
        ("deep.png", "I;16", 90 * 257, [90] * 3),
        ("float.tif", "F", 90 / 255, [90] * 3),
        ("clear.webp", "RGBA", (200, 100, 50, 128), [200, 100, 50]),
        ("print.JPG", "CMYK", (55, 155, 205, 0), [200, 100, 50]),
        ("palette.gif", "P", (200, 100, 50), [200, 100, 50]),
    ],
)
def test_colour_modes(tmp_path, name, mode, colour, expected):
    picture(tmp_path / name, colour, mode=mode)
    np.testing.assert_allclose(first(tmp_path)[:, 4, 4], expected, atol=2)


@pytest.mark.parametrize(("mode", "value"), [("F", 90.0), ("F", -0.5), ("I", 10**6), ("I;16", 200)])
def test_deep_pixels_of_an_unknown_range_are_refused(tmp_path, mode, value):
    picture(tmp_path / "a.tif", value, mode=mode)
    with pytest.raises(InputError, match=r"a\.tif: its pixels run from"):
        first(tmp_path)


def test_exif_rotation_is_applied(tmp_path):
    upright, exif = noise(tmp_path / "a.png", 8, 12), Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "b.png", exif=exif)
    np.testing.assert_array_equal(*images(tmp_path)[0].inputs["input"])


def test_class_folders(tmp_path, caplog):
    data = tmp_path / "data"
    for name in ("dog/a.png", "cat/deep/b.png", "cat/.hidden.png", ".git/c.png", "__MACOSX/dog/a.png"):
        picture(data / name)
    write(data / "notes.txt", "")
    (data / "dog/loop").symlink_to(data)
    assert labels_of(images(data)) == [0, 1]
    assert "sorted order (cat, dog)" in caplog.text
    assert "1 files are not images" in caplog.text
    synsets = write(tmp_path / "names.txt", "n00000001 dog, hound\nn00000002 fox\nn00000003 tabby, Cat\n")
    assert labels_of(images(data, label_names=(str(synsets),))) == [2, 0]
    write(tmp_path / "config.json", {"id2label": {"0": "Dog", "1": "Cat"}})
    assert labels_of(images(data, model=tmp_path / "model.onnx")) == [1, 0]
    assert labels_of(images(data, outputs=[floats("logits", "n", 1000)])) is None
    assert "read without labels" in caplog.text
    picture(data / "loose.png")
    with pytest.raises(InputError, match=r"none of them \(loose.png\)"):
        images(data)


def test_numbered_folders_are_their_numbers(tmp_path):
    picture(tmp_path / "10/a.png")
    picture(tmp_path / "9/a.png")
    assert labels_of(images(tmp_path)) == [10, 9]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "pics/a b.png 1\npics/c.PNG 0\n"),
        ("a.txt", "\ufeffMy list\r\npath\tlabel\r\n\r\npics\\a b.png\t1\r\npics\\c.PNG\t0"),
        ("a.txt", '"pics/a b.png", 1\n"pics/c.PNG", 0\n'),
        ("a.csv", "id;Label;file\n7;1;pics/a b.png\n9;0;pics/c.PNG\n"),
        ("a.csv", "pics/a b.png,dog\npics/c.PNG,cat\n"),
        ("a.jsonl", '{"file_name": "pics/a b.png", "label": 1}\n{"file_name": "pics/c.PNG", "label": 0}'),
        ("pics.txt", "a b.png 1\nc.PNG 0\n"),
    ],
)
def test_lists(tmp_path, name, text):
    picture(tmp_path / "pics/a b.png", (1, 1, 1))
    picture(tmp_path / "pics/c.PNG", (2, 2, 2))
    [batch] = images(write(tmp_path / name, text))
    assert (batch.inputs["input"][:, 0, 0, 0].tolist(), batch.labels.tolist()) == ([1, 2], [1, 0])


@pytest.mark.parametrize(("other", "white"), [(0, 1), (2, 255)])
def test_white_is_the_class_in_black_and_white_masks_and_unlabelled_in_others(tmp_path, other, white):
    for name, value in {"a": 255, "b": other}.items():
        picture(tmp_path / f"{name}.png")
        picture(tmp_path / f"{name}-mask.png", value, mode="L")
    listing = write(tmp_path / "a.txt", "a.png a-mask.png\nb.png b-mask.png")
    [batch], _ = read(listing, SMALL, TWO_CLASSES, 2, preprocess="unit")
    assert batch.labels[:, 0, 0].tolist() == [white, other]


def test_masks_follow_their_images(tmp_path):
    picture(tmp_path / "a.png", size=(16, 8))
    picture(tmp_path / "mask.png", 3, (16, 8), "L")
    [batch], default = read(
        write(tmp_path / "a.txt", "a.png mask.png"), SMALL, TWO_CLASSES, preprocess="yolo"
    )
    assert (batch.labels[0, :, 0].tolist(), default) == ([255] * 2 + [3] * 4 + [255] * 2, "mean-iou")


@pytest.mark.parametrize(
    ("listing", "options", "message"),
    [
        ("a.png 1\nb.png 0", {}, r"line 2.*'b.png' is not in"),
        ("a.png 1\na.png", {}, "line 2.*label is missing"),
        ("a.png 1\na.png 1\nend of list", {}, "line 3, names no image"),
        ("cut.png 1", {}, "cut.png is not a readable image"),
        ("text.png 1", {}, "text.png is not a readable image: its format is unknown"),
        ("huge.pgm 1", {}, "limit of 80,000,000 pixels"),
        ("a.png 1", {"preprocess": None}, "Give --preprocess"),
        ("a.png 1", {"preprocess": "imagnet"}, "'imagnet' is no preset"),
        ("a.png 1", {"size": (9,)}, "does not fit"),
        ("a.png 1", {"inputs": [floats("x", "n", 10)]}, "four axes"),
        ("a.png 1", {"inputs": [floats("x", "n", "c", "h", "w")]}, "layout"),
        ("a.png 1", {"inputs": [floats("x", 1, 1, 8, 8)], "preprocess": "imagenet"}, "1 channels"),
    ],
)
def test_unfit_images(tmp_path, listing, options, message):
    noise(tmp_path / "a.png", 32, 32)
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:500])
    write(tmp_path / "text.png", "<html>")
    write(tmp_path / "huge.pgm", "P5 10000 10000 255 ")
    with pytest.raises(InputError, match=message):
        images(write(tmp_path / "list.txt", listing), **options)


def test_the_cache_is_keyed_by_content_and_geometry(tmp_path, cache):
    picture(tmp_path / "a.png", (1, 1, 1))
    first(tmp_path)
    [entry] = cache.iterdir()
    np.savez(entry, pixels=np.full((8, 8, 3), 7, np.uint8), original=(12, 12))
    (tmp_path / "a.png").rename(tmp_path / "b.png")
    assert first(tmp_path).max() == 7
    assert first(tmp_path, fit="letterbox").max() == first(tmp_path, cache_mb=0).max() == 1
    entry.write_bytes(entry.read_bytes()[:100])
    assert first(tmp_path).max() == 1
    picture(tmp_path / "b.png", (2, 2, 2))
    assert first(tmp_path).max() == 2


def test_the_cache_keeps_to_its_limit_and_is_never_needed(tmp_path, cache, monkeypatch, caplog):
    for shade in range(4):
        first(picture(tmp_path / "a.png", (shade,) * 3).parent, [floats("x", 1, 3, 400, 400)], cache_mb=1)
    assert len(list(cache.iterdir())) == 2
    monkeypatch.setenv("LPCORE_CACHE", str(tmp_path / "a.png"))
    assert first(tmp_path).max() == 3
    assert "are not kept" in caplog.text


OPEN = [floats("pixel_values", "n", 3, "h", "w")]


@pytest.fixture
def without_transformers(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)


@pytest.mark.parametrize(
    "files",
    [
        {"preprocessor_config.json": {"feature_extractor_type": "DeiTFeatureExtractor"}},
        {"preprocessor_config.json": {"image_processor_type": "DeiTImageProcessorFast"}},
        {"preprocessor_config.json": {}, "config.json": {"model_type": "deit", "image_size": 518}},
        {
            "processor_config.json": {"image_processor": {"image_processor_type": "DeiTImageProcessor"}},
            "preprocessor_config.json": {"image_processor_type": "ViTImageProcessor", "size": 9},
        },
        {
            "processor_config.json": {"processor_class": "Any"},
            "preprocessor_config.json": {"image_processor_type": "DeiTImageProcessor"},
        },
    ],
)
def test_where_a_processors_class_is_written(tmp_path, files):
    image = noise(tmp_path / "data/a.png", 64, 32).resize((256, 256), 3).crop((16, 16, 240, 240))
    for name, content in files.items():
        write(tmp_path / "repo" / name, content)
    request = ReadRequest(OPEN, TWO_CLASSES, 1, tmp_path / "repo/onnx/model.onnx")
    for source in (None, str(tmp_path / "repo")):
        dataset = ImageReader(ImageListOptions(preprocess=source)).read(tmp_path / "data", request)
        [batch] = dataset.batches
        np.testing.assert_allclose(
            batch.inputs["pixel_values"][0].transpose(1, 2, 0), np.asarray(image) / 127.5 - 1, atol=1e-6
        )
        assert set(dataset.companions) == (set(files) - {"config.json"} if source else set())


@pytest.mark.usefixtures("without_transformers")
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"image_processor_type": "Owlv2ImageProcessor"},
            "run Owlv2ImageProcessor.*pip install transformers",
        ),
        ({"image_processor_type": "ViTImageProcessor", "do_blur": True}, "setting do_blur.*pip install"),
        ({"image_processor_type": "DetrImageProcessor", "pad_size": [9, 9]}, "setting pad_size"),
        (
            {"image_processor_type": "DetrImageProcessor", "size": {"max_height": 9, "max_width": 9}},
            "max_height",
        ),
        ({"pretrained_cfg": {}}, "TimmWrapperImageProcessor.*pip install transformers timm"),
        ({"auto_map": {"AutoImageProcessor": "own.Processor"}}, "own.Processor is the repository's own code"),
        ({"size": 224}, "does not name its image processor"),
        ({"image_processor_type": "ViTImageProcessor", "image_std": 0}, "image_std is 0"),
        ({"image_processor_type": "ViTImageProcessor", "size": "big"}, "is not an image processor's config"),
    ],
)
def test_what_cannot_be_reproduced_is_refused_by_name(tmp_path, settings, message):
    picture(tmp_path / "data/a.png")
    with pytest.raises(InputError, match=message):
        images(tmp_path / "data", OPEN, preprocess=str(write(tmp_path / "mine.json", settings)))


def test_options_and_a_fixed_size_override_a_processor(tmp_path, caplog):
    image = noise(tmp_path / "data/a.png", 64, 32)
    path = str(processor(tmp_path, "Bit", size=32, crop_size=16, do_normalize=False, do_rescale=False))
    expected = np.asarray(image.resize((32, 16), 3).crop((12, 4, 20, 12))).transpose(2, 0, 1)
    np.testing.assert_array_equal(
        first(tmp_path / "data", OPEN, preprocess=path, size=(8,), scale=2), 2.0 * expected
    )
    assert first(tmp_path / "data", [floats("x", 1, 3, 16, 16)], preprocess=path).shape == (3, 16, 16)
    assert not caplog.text
    np.testing.assert_array_equal(first(tmp_path / "data", preprocess=path), expected)
    assert "has a fixed size that" in caplog.text


def test_a_processor_may_count_a_masks_classes_from_one(tmp_path):
    picture(tmp_path / "a.png", size=(4, 4))
    Image.fromarray(np.tile(np.uint8([0, 1, 7, 255]), (4, 1))).save(tmp_path / "mask.png")
    path = str(processor(tmp_path, "Segformer", size=4, reduce_labels=True))
    [batch] = images(write(tmp_path / "a.txt", "a.png mask.png"), OPEN, preprocess=path)
    assert batch.labels[0, 0].tolist() == [255, 0, 6, 255]


def test_a_preset_and_a_folder_import_no_heavy_library(tmp_path):
    picture(tmp_path / "a.png")
    write(tmp_path / "labels.csv", "file,label\na.png,1")
    code = (
        "import sys, pathlib; from tests.tasks.test_images import images; images(pathlib.Path(sys.argv[1])); "
        "assert not {'transformers', 'pyarrow', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)


def shades_and_labels(source, **options):
    [batch] = images(source, **options)
    return batch.inputs["input"][:, 0, 0, 0].tolist(), labels_of([batch])


def two_pictures(folder, one="a.png", two="b.png"):
    picture(folder / one, (1, 1, 1))
    picture(folder / two, (2, 2, 2))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pics/metadata.csv", "file_name,width,label\na.png,12,1\nb.png,12,0"),
        (
            "metadata.jsonl",
            '{"file_name": "pics/a.png", "text": "Hi", "label": 1}\n{"file_name": "pics/b.png", "label": 0}',
        ),
        ("labels.csv", "image,level\npics/a.png,1\npics/b.png,0"),
        ("train.csv", "id,breed,age\na.png,dog,3\nb.png,cat,4"),
        ("val.txt", "pics/a.png 1\npics/b.png 0"),
        ("trainLabels.csv", "id,label\na,dog\nb,cat"),
        ("metadata.csv", "file_name,label\nA.PNG,1\nB.PNG,0"),
    ],
)
def test_a_folder_uses_the_list_of_labels_in_it(tmp_path, caplog, name, text):
    two_pictures(tmp_path / "pics")
    write(tmp_path / name, text)
    assert shades_and_labels(tmp_path, label_names=("cat", "dog")) == ([1, 2], [1, 0])
    assert not caplog.text
    assert shades_and_labels(tmp_path, label_column="none") == ([1, 2], None)
    assert shades_and_labels(tmp_path, outputs=[floats("last_hidden_state", "n", 5, 8)]) == ([1, 2], None)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.csv", "file_name,text\na.png,A dog\nb.png,A cat"),
        ("sizes.csv", "file_name,width\na.png,1\nb.png,0"),
        ("boxes.csv", "filename,class,xmin\na.png,1,0\nb.png,0,0"),
        ("files.txt", "a.png\nb.png"),
        ("other.txt", "c.png 1\nd.png 0"),
        ("a.json", '{"imagePath": "a.png", "label": 1}'),
    ],
)
def test_other_files_in_a_folder_are_not_its_labels(tmp_path, name, text):
    two_pictures(tmp_path)
    write(tmp_path / name, text)
    assert shades_and_labels(tmp_path) == ([1, 2], None)


def test_a_list_of_some_of_a_folders_images_and_several_lists(tmp_path, caplog):
    two_pictures(tmp_path, "train/a.png", "test/b.png")
    picture(tmp_path / "test/c.png", (3, 3, 3))
    write(tmp_path / "test/metadata.csv", "file_name,label\nb.png,1\nc.png,0")
    assert shades_and_labels(tmp_path) == ([2, 3], [1, 0])
    assert "1 images are not in" in caplog.text
    write(tmp_path / "train.txt", "train/a.png 1")
    with pytest.raises(
        InputError, match=r"several lists of labels: test/metadata.csv, train.txt. Give the one"
    ):
        images(tmp_path)
    calibrating = ReadRequest(SMALL, TWO_CLASSES, 9, tmp_path / "model.onnx", needs_labels=False)
    [batch] = ImageReader(ImageListOptions(preprocess="raw")).read(tmp_path, calibrating).batches
    assert batch.size == 3
    assert "not images" not in caplog.text


@pytest.mark.parametrize(("one", "other"), [("0", "1"), ("cat", "dog")])
def test_a_list_that_contradicts_the_folders_is_followed(tmp_path, one, other):
    two_pictures(tmp_path, f"{one}/a.png", f"{other}/b.png")
    write(tmp_path / "metadata.csv", f"file_name,label\n{one}/a.png,{other}\n{other}/b.png,{one}")
    assert shades_and_labels(tmp_path, label_names=("cat", "dog")) == ([1, 2], [1, 0])


def test_a_list_of_labels_that_names_no_images_is_reported(tmp_path, caplog):
    two_pictures(tmp_path)
    write(tmp_path / "labels.csv", "id,label\nc,1\nd,0")
    assert shades_and_labels(tmp_path) == ([1, 2], None)
    assert "labels.csv is not used for labels" in caplog.text


def test_class_folders_stand_beside_lists_of_their_splits_and_yield_to_a_whole_list(tmp_path):
    two_pictures(tmp_path, "cat/a.png", "dog/b.png")
    write(tmp_path / "train.txt", "cat/a.png 1")
    other = write(tmp_path / "val.txt", "dog/b.png 0")
    assert shades_and_labels(tmp_path) == ([1, 2], [0, 1])
    other.unlink()
    write(tmp_path / "train.txt", "cat/a.png 1\ndog/b.png 0")
    assert shades_and_labels(tmp_path) == ([1, 2], [1, 0])
    assert shades_and_labels(tmp_path, label_names=("cat", "dog")) == ([1, 2], [0, 1])


@pytest.mark.parametrize(("on_disk", "in_text"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_names_match_in_any_unicode_form(tmp_path, on_disk, in_text):
    def disk(name):
        return tmp_path / unicodedata.normalize(on_disk, name)

    def text(name):
        return unicodedata.normalize(in_text, name)

    picture(disk("data/été/é.png"), (1, 1, 1))
    picture(disk("data/hiver/한.png"), (2, 2, 2))
    assert shades_and_labels(tmp_path / "data") == ([2, 1], [0, 1])
    assert shades_and_labels(tmp_path / "data", label_names=(text("été"), "hiver")) == ([2, 1], [1, 0])
    listing = write(tmp_path / "data/val.txt", text("été/é.png 1\nhiver/한.png 0"))
    assert shades_and_labels(listing) == shades_and_labels(listing.parent) == ([1, 2], [1, 0])

    picture(disk("masqué.png"), 3, mode="L")
    assert images(write(tmp_path / "masks.txt", text("data/été/é.png masqué.png")))[0].labels.max() == 3
    notes = [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]}]
    coco = {"images": [{"id": 1, "file_name": text("data/été/é.png")}], "annotations": notes}
    assert shades_and_labels(write(tmp_path / "coco.json", coco)) == ([1], [[0]])
    picture(disk("yolo/images/été/é.png"), (1, 1, 1))
    write(tmp_path / text("yolo/labels/été/é.txt"), "5 0.5 0.5 0.5 0.5")
    described = write(tmp_path / "yolo/data.yaml", text("val: images/été"))
    assert shades_and_labels(tmp_path / "yolo") == shades_and_labels(described) == ([1], [[5]])


def test_two_files_that_differ_only_in_unicode_form_are_refused(tmp_path):
    two_pictures(tmp_path / "data", "\u00e9.png", "e\u0301.png")
    if len(list((tmp_path / "data").iterdir())) == 1:
        pytest.skip("this file system takes them for one file")
    for source in (tmp_path / "data", write(tmp_path / "a.txt", "data/\u00e9.png 1")):
        with pytest.raises(InputError, match="exists twice, with accents in different Unicode forms"):
            images(source)
