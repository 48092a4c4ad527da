"""Real Ultralytics exports, beside that package's own preprocessing and decoding of the same files."""

import numpy as np
import pytest

from edgeguard.errors import ModelError
from edgeguard.inference.detector import detect
from edgeguard.inference.load import load_detector
from edgeguard.inference.preprocess import Canvas, Recipe
from edgeguard.modelspec import ModelSpec
from peers.exports import FRAME_SIZES, THRESHOLD, exported, offline_ultralytics, patchwork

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


@pytest.mark.parametrize(
    ("task", "words"), [("cls", "classification"), ("seg", "segmentation"), ("pose", "pose"), ("obb", "OBB")]
)
def test_other_tasks_are_refused(task, words):
    with pytest.raises(ModelError, match=f"this is an? .*{words}"):
        load_detector(ModelSpec(task, exported(f"yolov8n-{task}")))
