"""Perfect detectors in each layout, built as their makers' heads answer: with a box for every anchor or query."""

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.special import logit

from lpcore import Batch, InputError, Observation
from lpcore.metrics.answers import is_detector
from tests.tasks.support import metric

IMAGES, OBJECTS, QUERIES = 6, 3, 300


class Scene:
    """Images with three objects each, and the parts from which a head's answer is put together."""

    def __init__(self, classes=3, size=(128, 96), strides=(8, 16, 32), seed=0):
        self.rng, self.count, self.size, self.strides = np.random.default_rng(seed), classes, size, strides
        self.sides = np.tile(size, 2)
        thirds = np.arange(OBJECTS)[:, None] * [1 / 3, 0, 1 / 3, 0]
        shares = self.rng.uniform((0.01, 0.05, 0.2, 0.55), (0.1, 0.4, 0.32, 0.95), (IMAGES, OBJECTS, 4))
        self.corners = (shares + thirds) * self.sides
        self.classes = self.rng.integers(classes, size=(IMAGES, OBJECTS))
        self.scores = self.rng.uniform(0.6, 0.95, (IMAGES, OBJECTS))

    def cells(self, anchors=1):
        """Column, row and stride."""
        width, height = self.size
        levels = [[(x, y, s) for y in range(height // s) for x in range(width // s)] for s in self.strides]
        return np.array([cell for level in levels for cell in level * anchors], float)

    def dense(self, anchors=1, queries=0):
        """Corners and class scores, which are low but in three rows."""
        if queries:
            centres = self.rng.uniform(0.05, 0.95, (queries, 2)) * self.size
            halves = self.rng.uniform(0.02, 0.2, (IMAGES, queries, 2)) * self.size
        else:
            cells = self.cells(anchors)
            centres = (cells[:, :2] + 0.5) * cells[:, 2:]
            halves = self.rng.uniform(0.3, 1.5, (IMAGES, len(cells), 2)) * cells[:, 2:]
        boxes = np.concatenate([centres - halves, centres + halves], 2)
        scores = self.rng.uniform(1e-6, 9e-4, (*boxes.shape[:2], self.count))
        for image in range(IMAGES):
            rows = self.rng.choice(len(centres), OBJECTS, replace=False)
            boxes[image, rows], scores[image, rows, self.classes[image]] = (
                self.corners[image],
                self.scores[image],
            )
        return boxes, scores

    def with_objectness(self, scores):
        """Class scores beside objectness are not low on the background."""
        best = scores.max(2, keepdims=True)
        return join(best, np.where(best > 0.5, scores / best, self.rng.uniform(0.05, 0.7, scores.shape)))

    def listed(self, padded=False):
        boxes, scores = self.dense(queries=QUERIES)
        rows = join(boxes, scores.max(2, keepdims=True), scores.argmax(2)[..., None])
        rows = np.take_along_axis(rows, np.argsort(-rows[..., 4:5], axis=1), 1)
        return rows * (rows[..., 4:5] > 0.5) if padded else rows

    def points(self, boxes, count=17, size=3, in_shares=False):
        places = self.rng.uniform(0, 1, (*boxes.shape[:2], count, 3))
        places[..., :2] = (
            boxes[..., None, :2] + places[..., :2] * (boxes[..., 2:4] - boxes[..., :2])[:, :, None]
        )
        places[..., :2] /= self.size if in_shares else 1
        return places[..., :size].reshape(*boxes.shape[:2], -1)

    def masked(self, table, turn=False):
        prototypes = self.rng.standard_normal((IMAGES, 32, self.size[1] // 4, self.size[0] // 4))
        table = join(table, self.rng.standard_normal((*table.shape[:2], 32)))
        return {"output0": turned(table) if turn else table, "output1": prototypes}

    def observe(self, outputs, batch_size=IMAGES, reference=None, extras=None):
        def part(arrays, start):
            if "flat" in arrays:
                rows = arrays["flat"] - np.eye(7)[0] * start
                return {"flat": rows[(rows[:, 0] >= 0) & (rows[:, 0] < batch_size)].astype(np.float32)}
            return {
                name: array[start : start + batch_size].astype(np.float32) for name, array in arrays.items()
            }

        pixels = np.zeros((IMAGES, 3, *self.size[::-1]), np.float32)
        labels = join(self.classes[..., None], self.corners)
        return [
            Observation(
                Batch(
                    {"images": pixels[n : n + batch_size]}, labels[n : n + batch_size], extras=extras or {}
                ),
                part(outputs, n),
                part(reference or outputs, n),
            )
            for n in range(0, IMAGES, batch_size)
        ]


def join(*parts):
    return np.concatenate(parts, -1)


def centred(boxes):
    return join((boxes[..., :2] + boxes[..., 2:4]) / 2, boxes[..., 2:4] - boxes[..., :2])


def turned(table):
    return table.swapaxes(1, 2)


def yolov8(scene, in_shares=False, points=None):
    boxes, scores = scene.dense()
    table = join(centred(boxes) / (scene.sides if in_shares else 1), scores)
    return join(table, scene.points(boxes, *points, in_shares)) if points else table


def yolov5(scene, anchors=3, in_shares=False):
    boxes, scores = scene.dense(anchors)
    return join(centred(boxes) / (scene.sides if in_shares else 1), scene.with_objectness(scores))


def yolov6(scene):
    return np.insert(yolov8(scene), 4, 1, axis=2)


def yolox(scene):
    table, cells = yolov5(scene, 1), scene.cells()
    offsets = table[..., :2] / cells[:, 2:] - cells[:, :2]
    return join(offsets, np.log(table[..., 2:4] / cells[:, 2:]), table[..., 4:])


def rt_detr(scene):
    boxes, scores = scene.dense(queries=QUERIES)
    return join(centred(boxes) / scene.sides, scores)


def listed_in_shares(scene, centres=False, padded=False):
    rows = scene.listed(padded)
    return join((centred(rows) if centres else rows[..., :4]) / scene.sides, rows[..., 4:])


def listed_pose(scene, padded=False):
    rows = scene.listed(padded)
    return join(rows, scene.points(rows) * (rows[..., 4:5] > 0))


def nas_batch(scene):
    rows = scene.listed()
    rows[:, OBJECTS:, 4] = 1  # beyond the count, and so not detections
    return {
        "graph2_num_predictions": np.full((IMAGES, 1), OBJECTS),
        "graph2_pred_boxes": rows[..., :4],
        "graph2_pred_scores": rows[..., 4],
        "graph2_pred_classes": rows[..., 5],
    }


def nas_pose(scene):
    boxes, scores = scene.dense()
    points = scene.points(boxes).reshape(*boxes.shape[:2], -1, 3)
    return {"1": boxes, "2": scores, "3": points[..., :2], "4": points[..., 2]}


def flat(scene, order=(0, 1, 2, 3, 4, 5)):
    rows = scene.listed()[:, :OBJECTS, order].reshape(-1, 6)
    return {"flat": np.column_stack([np.repeat(np.arange(IMAGES), OBJECTS), rows])}


def ssd(scene):
    boxes, scores = scene.dense(queries=1200)
    return {"a": join(1 - scores.sum(2, keepdims=True), scores), "b": boxes / scene.sides}


def split(table, to_scores=np.asarray):
    return {"a": table[..., :4], "b": to_scores(table[..., 4:])}


def backwards(outputs):
    return dict(reversed(outputs.items()))


def mask_rcnn(scene):
    rows = scene.listed(padded=True)[:, :10]
    masks = scene.rng.random((IMAGES, 10, 1, 28, 28))
    return {"boxes": rows[..., :4], "labels": rows[..., 5], "scores": rows[..., 4], "masks": masks}


LAYOUTS = {
    "yolov8": lambda s: turned(yolov8(s)),
    "yolov8 transposed": yolov8,
    "yolov8 in shares": lambda s: turned(yolov8(s, True)),
    "yolov8 with corners": lambda s: turned(join(*s.dense())),
    "yolov8 seg": lambda s: s.masked(yolov8(s), turn=True),
    "yolov8 seg backwards": lambda s: backwards(s.masked(yolov8(s), turn=True)),
    "yolov8 seg as TFLite": lambda s: {
        name: np.moveaxis(array, 1, -1) if array.ndim == 4 else array
        for name, array in s.masked(yolov8(s, True), turn=True).items()
    },
    "yolov8 pose": lambda s: turned(yolov8(s, points=(17, 3))),
    "yolov8 pose without visibility": lambda s: turned(yolov8(s, points=(12, 2))),
    "yolov8 pose in shares": lambda s: turned(yolov8(s, True, (4, 3))),
    "yolov8 pose in shares without visibility": lambda s: turned(yolov8(s, True, (6, 2))),
    "yolov5": yolov5,
    "yolov5 transposed": lambda s: turned(yolov5(s)),
    "yolov5 in shares": lambda s: yolov5(s, in_shares=True),
    "yolov5 seg": lambda s: s.masked(yolov5(s)),
    "yolov5 as YOLOv6": yolov6,
    "yolov5 as decoded YOLOX": lambda s: yolov5(s, 1),
    "yolox": yolox,
    "yolo-nas": lambda s: split(join(*s.dense())),
    "yolo-nas backwards": lambda s: backwards(split(join(*s.dense()))),
    "yolo-nas as PP-YOLOE": lambda s: split(join(*s.dense()), turned),
    "yolo-nas transposed": lambda s: {n: turned(a) for n, a in split(join(*s.dense())).items()},
    "yolo-nas pose": nas_pose,
    "decoded as YOLO-NAS": nas_batch,
    "decoded with masks": mask_rcnn,
    "flat": flat,
    "flat as YOLOv7": lambda s: flat(s, (0, 1, 2, 3, 5, 4)),
    "rt-detr": rt_detr,
    "rt-detr transposed": lambda s: turned(rt_detr(s)),
    "rt-detr listed": lambda s: listed_in_shares(s, centres=True),
    "rt-detr split": lambda s: split(rt_detr(s)),
    "detr-sigmoid without names": lambda s: split(rt_detr(s), logit),
    "end-to-end": Scene.listed,
    "end-to-end in shares": listed_in_shares,
    "end-to-end padded in shares": lambda s: listed_in_shares(s, padded=True),
    "end-to-end seg": lambda s: s.masked(s.listed()),
    "end-to-end pose": listed_pose,
    "end-to-end pose padded": lambda s: listed_pose(s, padded=True),
    "ssd": ssd,
}


def answers(layout, scene):
    outputs = LAYOUTS[layout](scene)
    return outputs if isinstance(outputs, dict) else {"output0": outputs}


def scored(name, seen, original=None, **options):
    """As a run scores: the metric first sees the original."""
    scorer = metric(name, **options)
    scorer.prepare(original or seen)
    return scorer.value(np.concatenate([scorer.rows(each) for each in seen]))


@pytest.mark.parametrize(
    ("classes", "size", "batch_size"),
    [(1, (128, 96), 1), (2, (96, 160), 2), (3, (160, 160), 4), (4, (128, 128), 6), (80, (64, 64), 3)],
)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_perfect_detector_scores_one(layout, classes, size, batch_size):
    scene = Scene(classes, size, seed=classes)
    seen = scene.observe(answers(layout, scene), batch_size)
    assert is_detector(seen[0].outputs, seen[0].batch)
    assert scored("coco-map", seen) == pytest.approx(1)
    assert scored("coco-map", seen, head=layout.split()[0]) == pytest.approx(1)
    assert scored("map-agreement", seen) == pytest.approx(1)


@pytest.mark.parametrize("strides", [(8, 16, 32, 64), (4, 8, 16, 32), (16, 32)])
@pytest.mark.parametrize("layout", ["yolov8 pose", "yolov5", "yolox", "yolo-nas"])
def test_other_strides(layout, strides):
    scene = Scene(size=(192, 128), strides=strides)
    seen = scene.observe(answers(layout, scene))
    assert is_detector(seen[0].outputs, seen[0].batch)
    assert scored("coco-map", seen) == pytest.approx(1)


def test_sigmoid_scores_off_the_grid_may_have_a_background_unless_the_categories_tell():
    scene = Scene()
    outputs = split(join(*scene.dense(queries=1200)))
    with pytest.raises(
        InputError, match=r"ssd with 2 classes or as yolo-nas with 3 classes.*coco-map50\.head"
    ):
        scored("coco-map50", scene.observe(outputs))
    assert scored("coco-map", scene.observe(outputs), head="yolo-nas") == pytest.approx(1)
    extras = {"category_ids": np.tile([1, 2, 3], (IMAGES, 1))}
    assert scored("coco-map", scene.observe(outputs, extras=extras)) == pytest.approx(1)


def test_a_first_class_that_comes_with_others_may_be_objectness():
    scene = Scene()
    table = yolov8(scene)
    table[:3, :, 4] = table[:3, :, 5:].max(2)
    with pytest.raises(InputError, match=r"yolov8 with 3 classes or as yolov5 with 2.*map-agreement\.head"):
        scored("map-agreement", scene.observe({"y": table}))


def test_a_few_boxes_may_be_corners_or_centres():
    rows = np.tile([0.3, 0.3, 0.5, 0.5, 0.9, 2], (IMAGES, 1, 1))
    with pytest.raises(InputError, match="end-to-end or as rt-detr"):
        scored("map-agreement", Scene().observe({"y": rows}))


@pytest.mark.parametrize("angles", [(-np.pi / 4, 3 * np.pi / 4), (0.2, 0.9)])
@pytest.mark.parametrize("form", ["dense", "in shares", "listed"])
@pytest.mark.parametrize("classes", [1, 15])
def test_rotated_boxes_are_refused(form, angles, classes):
    scene = Scene(classes)
    table = scene.listed() if form == "listed" else yolov8(scene, form == "in shares")
    if form == "listed":
        table[..., :4] = centred(table)
    table = join(table, scene.rng.uniform(*angles, (*table.shape[:2], 1)))
    seen = scene.observe({"output0": table if form == "listed" else turned(table)})
    assert is_detector(seen[0].outputs, seen[0].batch)
    with pytest.raises(InputError, match="rotated boxes"):
        scored("map-agreement", seen)


def undecoded(scene):
    outputs = ssd(scene)
    return outputs | {"b": scene.rng.standard_normal(outputs["b"].shape)}


@pytest.mark.parametrize(
    ("build", "head"),
    [
        (undecoded, "auto"),
        (undecoded, "ssd"),
        (lambda s: {"y": turned(yolov8(s)) * [[5], [5], [1], [1], [1], [1], [1]]}, "auto"),
        (lambda s: {"y": s.masked(yolov8(s), turn=True)["output0"]}, "auto"),
        (lambda s: {"y": s.rng.random((IMAGES, 12, len(s.cells())))}, "auto"),
        (lambda s: {"y": s.rng.standard_normal((IMAGES, 12, len(s.cells())))}, "yolov8"),
        (lambda s: split(yolov8(s)), "auto"),
        (lambda s: {"y": listed_in_shares(s, centres=True)}, "end-to-end"),
    ],
)
def test_what_gives_no_boxes_is_not_scored(build, head):
    scene = Scene()
    with pytest.raises(InputError, match=r"not those of.*head"):
        scored("map-agreement", scene.observe(build(scene)), head=head)


def test_an_original_that_scores_nothing_stops_the_run_and_names_its_reading():
    scene = Scene(20)
    scene.classes %= 19
    seen = scene.observe({"y": turned(yolov8(scene))})
    right, wrong = metric("coco-map"), metric("coco-map", head="yolov5")
    assert right.constant(right.rows(seen[0]), []) == 0
    with pytest.raises(InputError, match=r"mAP is 0\.0.*read as yolov5 with 19 classes.*head"):
        wrong.constant(wrong.rows(seen[0]), [])


def test_a_candidate_is_read_as_the_original_was():
    scene = Scene()
    table = yolov8(scene)
    shrunk = join(table[..., :4] / scene.sides, table[..., 4:])  # right, if it were read as shares
    original, seen = scene.observe({"y": table}), scene.observe({"y": shrunk}, reference={"y": table})
    assert scored("coco-map", seen) == pytest.approx(1)
    assert scored("coco-map", seen, original) == scored("map-agreement", seen, original) == 0
    assert scored("coco-map", scene.observe({"y": table * np.nan}), original) == 0


def test_images_without_detections_decide_nothing():
    scene = Scene()
    rows = listed_in_shares(scene, padded=True)
    seen = scene.observe({"y": rows})
    assert scored("coco-map", seen, scene.observe({"y": 0 * rows}) * 4 + seen) == pytest.approx(1)


def test_lists_that_were_joined_from_single_images_are_refused():
    scene = Scene()
    rows = flat(scene)["flat"] * [0, 1, 1, 1, 1, 1, 1]
    batch = scene.observe({"flat": rows})[0].batch
    for outputs in ({"flat": rows}, {"boxes": rows[:, 1:5], "scores": rows[:, 5], "labels": rows[:, 6]}):
        with pytest.raises(InputError, match="--batch-size"):
            scored("coco-map", [Observation(batch, outputs, {})])


def test_keypoints_can_be_stated():
    scene = Scene(2)
    table = yolov8(scene, in_shares=True)
    seen = scene.observe({"y": turned(join(table, scene.rng.random((*table.shape[:2], 6))))})
    with pytest.raises(InputError, match=r"shapes allow .*yolov8.*values are unusual"):
        scored("coco-map", seen)
    assert scored("coco-map", seen, keypoints=(2, 3)) == pytest.approx(1)
    with pytest.raises(ValueError, match="2 or 3"):
        metric("coco-map", keypoints=(17,))


@pytest.mark.parametrize(
    ("layout", "name", "part"),
    [
        ("yolov8 seg", "output1", np.s_[:]),
        ("yolov8 seg", "output0", np.s_[:, -32:]),
        ("yolov8 seg as TFLite", "output1", np.s_[:]),
        ("yolov5 seg", "output1", np.s_[:]),
        ("end-to-end seg", "output0", np.s_[..., 6:]),
        ("decoded with masks", "masks", np.s_[:]),
        ("yolov8 pose", "output0", np.s_[:, -51::3]),
        ("yolov8 pose", "output0", np.s_[:, -49::3]),
        ("yolov8 pose in shares without visibility", "output0", np.s_[:, -12:]),
        ("end-to-end pose", "output0", np.s_[..., 7::3]),
        ("yolo-nas pose", "3", np.s_[:]),
    ],
)
def test_agreement_holds_masks_and_keypoints_too(layout, name, part):
    scene = Scene()
    original = answers(layout, scene)

    def changed(change):
        array = original[name].copy()
        array[part] = change(array[part])
        return scene.observe(original | {name: array}, reference=original)

    ruined = changed(lambda values: -values)
    assert scored("map-agreement", ruined) < 0.05
    assert scored("coco-map", ruined, scene.observe(original)) == pytest.approx(1)
    assert scored("map-agreement", changed(lambda values: values * 1.0001)) == pytest.approx(1)


def test_keypoints_count_by_cocos_similarity():
    scene = Scene(1)
    table = yolov8(scene, points=(5, 2))
    moved = table.copy()
    moved[..., 5::2] += np.sqrt(-np.log(0.72) * 2 * table[..., 2:3] * table[..., 3:4] * 0.1**2)
    seen = scene.observe({"y": turned(moved)}, reference={"y": turned(table)})
    assert scored("map-agreement", seen) == pytest.approx(0.5)  # 0.72 passes five thresholds of ten


@pytest.mark.parametrize("limit", [100, 30])
def test_the_limit_of_detections_is_for_each_image_and_class(limit):
    rng, side, count = np.random.default_rng(0), 640, 450
    starts = rng.uniform(20, 560, (3, count, 2))
    corners = join(starts, starts + rng.uniform(20, 50, starts.shape))
    classes = rng.choice(3, (3, count, 1), p=(0.5, 0.35, 0.15))
    rows = join(corners + rng.uniform(-3, 3, corners.shape), rng.uniform(0.01, 1, classes.shape), classes)
    labels = join(classes, corners)[:, ::2]

    def note(image, kind, box, **more):
        return {
            "image_id": image,
            "category_id": int(kind),
            "bbox": [*box[:2], *(box[2:4] - box[:2])],
            **more,
        }

    notes = [note(n, row[0], row[1:], area=1, iscrowd=0) for n in range(3) for row in labels[n]]
    wanted = COCO()
    wanted.dataset = {
        "info": {},
        "images": [{"id": n} for n in range(3)],
        "categories": [{"id": n} for n in range(3)],
        "annotations": [each | {"id": n + 1} for n, each in enumerate(notes)],
    }
    wanted.createIndex()
    results = [note(n, row[5], row, score=row[4]) for n in range(3) for row in rows[n]]
    reference = COCOeval(wanted, wanted.loadRes(results), "bbox")
    reference.params.maxDets, reference.params.areaRng = [limit], reference.params.areaRng[:1]
    reference.evaluate(), reference.accumulate()

    seen = [Observation(Batch({"images": np.zeros((3, 3, side, side), np.uint8)}, labels), {"y": rows}, {})]
    value = scored("coco-map", seen, **({} if limit == 100 else {"max_detections": limit}))
    assert value == pytest.approx(reference.eval["precision"].mean())
    assert scored("coco-map", seen, max_per_image=limit) < 0.8 * value


def test_suppression_keeps_as_many_of_each_class():
    scene = Scene(2, (160, 160))
    centres = (scene.cells()[:400, :2] + 0.5) * 8
    table = np.zeros((IMAGES, len(scene.cells()), 6))
    table[:, :400, :4] = join(centres, np.full((400, 2), 6))
    table[:, :150, 4], table[:, 150:200, 5] = np.linspace(0.9, 0.8, 150), 0.7
    labels = np.column_stack([np.arange(200) >= 150, centres[:200] - 3, centres[:200] + 3])
    batch = Batch({"images": np.zeros((1, 3, 160, 160))}, labels[None])
    # The first class reaches a recall of two thirds, and the second is not crowded out.
    assert scored("coco-map", [Observation(batch, {"y": turned(table[:1])}, {})]) == pytest.approx(
        (67 / 101 + 1) / 2
    )
