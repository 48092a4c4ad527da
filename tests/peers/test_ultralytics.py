"""Real Ultralytics exports, beside that package's own preprocessing and decoding of the same files."""

import cv2
import numpy as np
import pytest

from edgeguard.errors import ModelError
from edgeguard.inference.detector import detect
from edgeguard.inference.load import load_detector
from edgeguard.inference.preprocess import Canvas, Recipe
from edgeguard.modelspec import ModelSpec
from peers.comparing import assert_same_rows
from peers.detr_reference import video_frames
from peers.exports import FRAME_SIZES, THRESHOLD, exported, fetched, offline_ultralytics, patchwork

pytestmark = pytest.mark.timeout(600)


def predictor(name):
    yolo = offline_ultralytics().YOLO(exported(name), task="detect")
    # Without `rect`, a dynamic export gets one fixed input size, as it does here.
    yolo.predict(patchwork(64, 64), rect=False, conf=THRESHOLD, iou=0.7, device="cpu", save=False)
    return yolo.predictor


@pytest.mark.parametrize("name", ["yolov8n", "yolov8n-wide"])
def test_the_input_tensor_is_the_same(name):
    theirs = predictor(name)
    tensor = np.zeros((1, 3, *theirs.imgsz), np.float32)
    canvas = Canvas(tensor, None, Recipe())
    for size in FRAME_SIZES:
        frame = patchwork(*size)
        canvas.paint(0, frame)
        np.testing.assert_array_equal(tensor, theirs.preprocess([frame]).numpy())


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("yolov8n", "yolov8"),
        ("yolov8n-wide", "yolov8"),
        ("yolov8n-dynamic", "yolov8"),
        ("yolov8n-half", "yolov8"),
        ("yolov8n-nms", "end2end"),
        ("yolo26n", "end2end"),
        ("yolo26n-one-to-many", "yolov8"),
    ],
)
def test_the_detections_are_the_same(name, layout):
    theirs, ours = predictor(name), load_detector(ModelSpec(name, exported(name), score_threshold=THRESHOLD))
    assert ours.info.layout == layout
    assert ours.info.labels == tuple(theirs.model.names.values())
    compared, worst = [], np.zeros(6)
    for size in FRAME_SIZES:
        frame = patchwork(*size)
        expected = theirs(frame)[0].boxes.data.numpy()
        rows = np.array(detect(ours, frame).rows).reshape(-1, 6)
        assert len(rows) == len(expected) >= 5
        for row in expected:  # Equal scores may come in either order.
            differences = np.abs(rows - row)
            worst = np.maximum(worst, differences[differences.sum(axis=1).argmin()])
        compared += expected.tolist()
    print(f"{name}: {len(compared)} boxes, within {worst[:4].max():.2g} px and {worst[4]:.2g} in score")
    assert len({row[5] for row in compared}) > 10
    assert worst[:4].max() < 0.01
    assert worst[4] < 1e-6
    assert worst[5] == 0


def test_a_pose_model_is_refused():
    with pytest.raises(ModelError, match="this is a pose model"):
        load_detector(ModelSpec("pose", exported("yolov8n-pose")))


def test_an_nms_that_serves_only_the_first_frame_is_refused_a_batch():
    path = exported("yolov8n-nms-dynamic")
    with pytest.raises(ModelError, match="exported for a batch of 1"):
        load_detector(ModelSpec("nms", path, batch=2))
    assert load_detector(ModelSpec("nms", path, tile=160)).model.info.batch == 1


def test_rtdetr_gives_the_same_detections():
    path = exported("rtdetr-l-320")
    theirs, ours = (
        offline_ultralytics().RTDETR("rtdetr-l.yaml"),
        load_detector(ModelSpec("rtdetr", path, score_threshold=THRESHOLD)),
    )
    theirs = theirs.task_map["detect"]["predictor"](
        overrides={"conf": THRESHOLD, "imgsz": 320, "save": False, "device": "cpu"}
    )
    theirs.setup_model(path)
    assert ours.info.layout == "ultralytics_rtdetr"
    frames = [patchwork(*size) for size in FRAME_SIZES[:3]]
    assert_same_rows(
        "rtdetr", [(detect(ours, frame).rows, theirs(frame)[0].boxes.data.numpy(), frame) for frame in frames]
    )


def test_a_classifier_gives_the_same_class_and_score():
    path = exported("yolov8n-cls-224")
    theirs = offline_ultralytics().YOLO(path, task="classify")
    ours = load_detector(ModelSpec("cls", path, good_labels=(theirs.names[0],)))
    assert (ours.info.layout, ours.info.notes) == ("classify", ())
    for side in (224, 500, 1000):  # On a square picture, Ultralytics' crop hides nothing.
        frame = patchwork(side, side, side)
        expected, found = theirs(frame)[0].probs, detect(ours, frame)
        assert found.rows[0][5] == expected.top1
        assert found.score == pytest.approx(float(expected.top1conf), rel=1e-4)


@pytest.mark.parametrize("name", ["yolov8n-obb-320", "yolo26n-obb-320"])
def test_oriented_boxes_are_the_same(name):
    theirs = offline_ultralytics().YOLO(exported(name), task="obb")
    ours = load_detector(ModelSpec(name, exported(name), score_threshold=0.1))
    assert ours.info.layout == "obb"
    errors_px = []
    for frame in (patchwork(*size) for size in FRAME_SIZES[:3]):
        expected, found = theirs(frame, conf=0.1, iou=0.7)[0].obb, detect(ours, frame)
        assert len(found.rows) == len(expected) >= 5
        np.testing.assert_allclose([row[4] for row in found.rows], expected.conf, atol=1e-6)
        polygons = np.array([shape.polygon for shape in found.shapes])
        errors_px += [np.abs(polygons - each).max(axis=(1, 2)).min() for each in expected.xyxyxyxy.numpy()]
        areas = expected.xywhr[:, 2] * expected.xywhr[:, 3]
        np.testing.assert_allclose(sorted(shape.area for shape in found.shapes), sorted(areas), rtol=1e-3)
    print(f"{name}: {len(errors_px)} boxes, corners within {max(errors_px):.2g} px")
    assert max(errors_px) < 0.01


def mask_ious(path, frames, threshold):
    """For each of Ultralytics' masks, the IoU of the same box's polygon, and the ratio of the areas."""
    theirs = offline_ultralytics().YOLO(path, task="segment")
    ours = load_detector(ModelSpec("segment", path, score_threshold=threshold))
    assert ours.info.layout == "segment"
    pairs = []
    for frame in frames:
        expected, found = theirs(frame, conf=threshold, iou=0.7, retina_masks=True)[0], detect(ours, frame)
        assert sum(shape is not None for shape in found.shapes) == len(expected.boxes)
        for row, mask in zip(expected.boxes.data.numpy(), expected.masks.data.numpy() > 0, strict=True):
            shape = found.shapes[np.abs(found.rows - row).sum(axis=1).argmin()]
            drawn = (
                cv2.fillPoly(np.zeros(mask.shape, np.uint8), [np.rint(shape.polygon).astype(np.int32)], 1) > 0
            )
            pairs.append(((drawn & mask).sum() / (drawn | mask).sum(), shape.area / mask.sum()))
    ious, ratios = np.transpose(pairs)
    print(
        f"{path.name}: {len(ious)} masks, IoU least {ious.min():.3f}, median {np.median(ious):.3f}; ", end=""
    )
    print(f"areas {ratios.min():.3f} to {ratios.max():.3f} times theirs")
    return ious, ratios


def test_a_trained_models_masks_are_the_same():
    path = fetched("yolov8n-seg_int8.onnx", "github.com/udaypartha/dashcam")
    ious, ratios = mask_ious(path, video_frames(every=40, count=15), 0.25)
    assert len(ious) > 80 and ious.min() >= 0.9
    assert np.abs(ratios - 1).max() < 0.1


@pytest.mark.parametrize("name", ["yolov8n-seg-320", "yolo26n-seg-320"])
def test_random_masks_have_the_same_area(name):
    """They are too full of holes and specks for one polygon to follow."""
    _, ratios = mask_ious(exported(name), [patchwork(640, 640), patchwork(768, 576)], 0.2)
    assert len(ratios) >= 10 and np.median(np.abs(ratios - 1)) < 0.02
