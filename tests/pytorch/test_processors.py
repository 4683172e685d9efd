"""Images as the image processors of transformers prepare them, with that library and without it."""

import sys

import numpy as np
import pytest
from PIL import Image

from lpcore import InputError, Observation, TensorSpec
from lpcore_tasks.images.processor_classes import CLASSES, MODEL_TYPES
from tests.tasks.support import floats, read, score, write

transformers = pytest.importorskip("transformers")

OPEN = [floats("pixel_values", "n", 3, "h", "w")]
MASKED = [*OPEN, TensorSpec("pixel_mask", "int64", ("n", "h", "w"))]
LOGITS = [floats("logits", "n", 2)]
SHAPES = [(50, 37), (37, 50), (33, 33), (91, 20), (240, 240)]
SQUARE = {"height": 24, "width": 24}
VALUES = {"image_mean": [0.1, 0.2, 0.3], "image_std": [0.4, 0.5, 0.6], "rescale_factor": 0.01, "resample": 0}
SETTINGS = [
    *((name, {}) for name in CLASSES),
    *((name, {"size": 31, **VALUES}) for name in CLASSES if name != "RTDetr"),
    *(
        (name, {"do_rescale": False, "do_normalize": False, "size": 30})
        for name in CLASSES
        if name != "RTDetr"
    ),
    *(
        (name, {"do_center_crop": crops, "crop_size": crop, "size": size})
        for name in CLASSES
        if "crop_size" in CLASSES[name]
        for crops, crop, size in [
            (True, {"height": 21, "width": 26}, {"shortest_edge": 29}),
            (True, 24, {"height": 31, "width": 27}),
            (False, 24, {"shortest_edge": 29}),
        ]
        if name != "PoolFormer" or "height" not in size
    ),
    ("ConvNext", {"size": {"shortest_edge": 224}, "crop_pct": 0.95}),
    ("Detr", {"size": 30, "max_size": 47}),
    (
        "Detr",
        {"size": {"shortest_edge": 37, "longest_edge": 70}, "format": "coco_detection", "do_pad": False},
    ),
    ("Detr", {"size": SQUARE}),
    ("EfficientNet", {"size": SQUARE, "rescale_offset": True, "include_top": False}),
    ("MobileViT", {"size": 36, "crop_size": 32, "do_flip_channels": True}),
    ("MobileViT", {"size": 36, "crop_size": 32, "do_flip_channel_order": False}),
    ("RTDetr", {"size": SQUARE, "do_normalize": True, **VALUES}),
    ("ViT", {"do_resize": False, "do_normalize": None}),
]
PADDED = {
    "size": {"max_height": 48, "max_width": 64},
    "do_pad": True,
    "pad_size": {"height": 48, "width": 64},
}


@pytest.fixture(autouse=True)
def _cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LPCORE_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, generator = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    pictures = [Image.fromarray(generator.integers(0, 256, (h, w, 3), np.uint8)) for w, h in SHAPES]
    for number, picture in enumerate(pictures):
        picture.save(folder / f"{number}.png")
    return folder, pictures


@pytest.fixture(params=["transformers", "alone"])
def either(request, monkeypatch):
    """Call it to go on with or without transformers."""
    return lambda: request.param == "alone" and monkeypatch.setitem(sys.modules, "transformers", None)


def processor(folder, name, settings):
    write(folder / "preprocessor_config.json", {"image_processor_type": f"{name}ImageProcessor", **settings})
    return transformers.AutoImageProcessor.from_pretrained(folder)


def batches(data, folder, inputs=OPEN, **options):
    return read(data, inputs, LOGITS, preprocess=str(folder), **options)[0]


def assert_same(found, own, pictures, tolerance=0):
    for batch, picture in zip(found, pictures, strict=True):
        expected = own(picture)
        for name, array in batch.inputs.items():
            np.testing.assert_allclose(array[0], np.asarray(expected[name][0]), tolerance, tolerance)


@pytest.mark.parametrize(("name", "settings"), SETTINGS, ids=str)
def test_our_classes_agree_with_those_of_transformers(tmp_path, monkeypatch, photos, name, settings):
    own = processor(tmp_path, name, settings)
    own.save_pretrained(tmp_path / "saved")  # with every key that transformers writes
    with monkeypatch.context() as hidden:
        hidden.setitem(sys.modules, "transformers", None)
        found = [batches(photos[0], folder, cache_mb=0) for folder in (tmp_path, tmp_path / "saved")]
    assert_same(found[0], own, photos[1], 1e-5)
    for short, full in zip(*found, strict=True):
        np.testing.assert_array_equal(short.inputs["pixel_values"], full.inputs["pixel_values"])


def test_a_models_type_implies_the_class_that_transformers_takes(tmp_path):
    write(tmp_path / "preprocessor_config.json", {"do_resize": True})
    for model_type, name in MODEL_TYPES.items():
        write(tmp_path / "config.json", {"model_type": model_type})
        own = transformers.AutoImageProcessor.from_pretrained(tmp_path)
        assert type(own).__name__.partition("ImageProcessor")[0] == name


@pytest.mark.parametrize(
    ("name", "settings", "inputs"),
    [
        ("Owlv2", {"size": SQUARE}, OPEN),
        ("Yolos", {"size": {"shortest_edge": 40, "longest_edge": 100}}, OPEN),
        ("DPT", {"size": SQUARE, "keep_aspect_ratio": True, "ensure_multiple_of": 7}, OPEN),
        ("Levit", {}, [floats("pixel_values", 1, 3, 224, 224)]),
        ("Detr", PADDED, MASKED),
    ],
)
def test_any_class_runs_through_transformers_and_is_cached(tmp_path, photos, name, settings, inputs):
    own = processor(tmp_path, name, settings)
    for _ in range(2):
        assert_same(batches(photos[0], tmp_path, inputs), own, photos[1])
        assert len(list((tmp_path / "cache/images").iterdir())) == len(SHAPES)
    own = processor(tmp_path, name, settings | {"image_mean": [0.9] * 3})
    assert_same(batches(photos[0], tmp_path, inputs), own, photos[1])


def test_the_class_of_a_models_type_and_a_nested_processor_run_through_transformers(tmp_path, photos):
    own = processor(tmp_path / "plain", "Owlv2", {"size": SQUARE})
    write(tmp_path / "processor_config.json", {"image_processor": {"size": SQUARE}})
    write(tmp_path / "config.json", {"model_type": "owlv2"})
    assert_same(batches(photos[0], tmp_path), own, photos[1])


def test_a_timm_model_gets_timms_transform(tmp_path, photos):
    pytest.importorskip("timm")
    settings = {"input_size": [3, 32, 32], "crop_pct": 0.95, "interpolation": "bicubic"}
    write(
        tmp_path / "config.json", {"architecture": "resnet18", "num_classes": 2, "pretrained_cfg": settings}
    )
    assert_same(
        batches(photos[0], tmp_path), transformers.AutoImageProcessor.from_pretrained(tmp_path), photos[1]
    )


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("Owlv2", {"inputs": [floats("x", 1, 3, 8, 8)]}, r"Owlv2ImageProcessor. That gives \[3, 24, 24\]"),
        ("Owlv2", {"mean": (0.5,)}, "cannot be combined with the option mean"),
        ("Owlv2", {"inputs": [TensorSpec("x", "uint8", (1, 24, 24, 3))]}, "gives floats"),
        ("Novel", {}, "NovelImageProcessor. transformers .* cannot load it"),
        ("LlavaNext", {}, "tiles or tokens"),
    ],
)
def test_what_a_processor_cannot_do_is_refused(tmp_path, photos, name, options, message):
    write(
        tmp_path / "preprocessor_config.json",
        {"image_processor_type": f"{name}ImageProcessor", "size": SQUARE},
    )
    with pytest.raises(InputError, match=message):
        batches(photos[0], tmp_path, **options)


def boxed(folder, photos):
    """A COCO file with a box in each image, and the same as transformers takes it."""
    notes = [
        {"image_id": number, "category_id": 0, "bbox": [w / 2, h / 2, w / 4, h / 4], "area": 1}
        for number, (w, h) in enumerate(SHAPES)
    ]
    listed = [{"id": number, "file_name": str(photos[0] / f"{number}.png")} for number in range(len(SHAPES))]
    return write(folder / "coco.json", {"images": listed, "annotations": notes}), notes


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Detr", PADDED),
        ("Detr", {"size": 64, "max_size": 99}),
        ("RTDetr", {"size": SQUARE}),
        ("Yolos", {"size": 80}),
    ],
)
def test_a_detector_that_answers_its_processors_labels_is_perfect(tmp_path, photos, name, settings):
    own, (coco, notes), seen = processor(tmp_path, name, settings), boxed(tmp_path, photos), []
    for batch, picture, note in zip(batches(coco, tmp_path), photos[1], notes, strict=True):
        [labels] = own(picture, annotations={"image_id": 0, "annotations": [note]}, return_tensors="pt")[
            "labels"
        ]
        outputs = {"logits": np.array([[[9.0, 0]]]), "pred_boxes": np.asarray(labels["boxes"])[None]}
        seen.append(Observation(batch, outputs, {}))
    assert score("coco-map", seen, head="detr") == pytest.approx(1)


def test_the_placement_of_a_padded_and_of_a_cropped_image(tmp_path, photos):
    coco, _ = boxed(tmp_path, photos)
    processor(tmp_path, "Owlv2", {"size": {"height": 96, "width": 96}})
    for batch, shape in zip(batches(coco, tmp_path), SHAPES, strict=True):
        [[*original, across, down, left, top]] = batch.extras["placement"]
        ends = np.multiply(original, (across, down))
        np.testing.assert_allclose([*ends, left, top], [*np.multiply(shape, 96 / max(shape)), 0, 0], atol=0.5)
    processor(tmp_path, "Bit", {"size": 74, "crop_size": 64})
    np.testing.assert_allclose(
        batches(coco, tmp_path)[0].extras["placement"], [[50, 37, 2, 2, -18, -5]], atol=0.05
    )


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Segformer", {"size": 64, "do_reduce_labels": True}),
        ("Segformer", {"size": {"height": 20, "width": 28}}),
        ("MobileNetV2", {"size": 45, "crop_size": 40, "do_reduce_labels": True}),
    ],
)
def test_masks_are_the_processors_labels(tmp_path, photos, either, name, settings):
    own, generator = processor(tmp_path, name, settings), np.random.default_rng(0)
    masks = [Image.fromarray(generator.choice(np.uint8([0, 1, 2, 255]), (h, w))) for w, h in SHAPES]
    expected = [own(*pair)["labels"][0] for pair in zip(photos[1], masks, strict=True)]
    for number, mask in enumerate(masks):
        mask.save(tmp_path / f"{number}.png")
    listing = write(tmp_path / "a.txt", "".join(f"{photos[0]}/{n}.png {n}.png\n" for n in range(len(masks))))
    either()
    for batch, labels in zip(batches(listing, tmp_path), expected, strict=True):
        np.testing.assert_array_equal(batch.labels[0], labels)
