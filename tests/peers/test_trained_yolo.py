"""A trained, quantised YOLOv8 on vtest.avi: through the running service, and in tiles."""

import numpy as np
import pytest

from edgeguard.inference.detector import detect
from edgeguard.inference.load import load_detector
from edgeguard.modelspec import ModelSpec
from peers.detr_reference import VIDEO, iou, video_frames
from peers.exports import fetched

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def path():
    return fetched("yolov8n_int8.onnx", "github.com/udaypartha/dashcam")


def test_the_service_finds_the_people(device, path):
    camera = {"source": str(VIDEO), "width": 768, "height": 576, "loop": True}
    device.start(cameras={"yard": camera}, models=[{"name": "int8", "path": str(path)}])
    results = [device.wait_results(10, model="int8") for _ in range(3)]
    people = [
        sum(each["label"] == "person" for each in result["detections"]) for ten in results for result in ten
    ]
    print(f"{min(people)} to {max(people)} people in each of {len(people)} frames")
    assert min(people) >= 2


def test_tiles_find_what_the_frames_show_one_by_one(path):
    # At the default of 0.7, this model itself gives two boxes for about one person in ten.
    settings = {"iou_threshold": 0.45}
    frames = video_frames(every=48, count=16)
    height, width = frames[0].shape[:2]
    joined = np.vstack([np.hstack(frames[start : start + 4]) for start in range(0, 16, 4)])
    plain, expected = load_detector(ModelSpec("plain", path, **settings)), []
    for index, frame in enumerate(frames):
        x, y = index % 4 * width, index // 4 * height
        expected += [(*np.add(row[:4], (x, y, x, y)), *row[4:]) for row in detect(plain, frame).rows]

    def count(rows):
        matches = [sum(row[5] == each[5] and iou(row, each) >= 0.5 for row in rows) for each in expected]
        return np.count_nonzero(matches), sum(each > 1 for each in matches)

    rows = detect(load_detector(ModelSpec("tiled", path, tile=width, **settings)), joined).rows
    found, twice = count(rows)
    print(
        f"{joined.shape}: of {len(expected)}, tiles find {found}, {twice} twice, in {len(rows)} boxes; ",
        end="",
    )
    print(f"without tiles {count(detect(plain, joined).rows)[0]}")
    assert found >= 0.95 * len(expected) and twice < 0.02 * len(expected)
