"""A trained DETR on real video, beside the `transformers` pipeline."""

import cv2
import pytest

from edgeguard.inference.detector import detect
from edgeguard.inference.drawing import draw
from edgeguard.inference.load import load_detector
from edgeguard.modelspec import ModelSpec
from peers.detr_reference import VIDEO, compare, pipeline_rows, rows_from_found, video_frames
from peers.exports import CACHE, DETR, exported

pytestmark = [
    pytest.mark.timeout(900),
    pytest.mark.skipif(not VIDEO.exists(), reason="needs vtest.avi from Debian's opencv-doc"),
]


def load(**settings):
    return load_detector(ModelSpec("detr", exported(DETR), score_threshold=0.5, **settings))


def people(found, detector):
    return [
        row for row in rows_from_found(found, detector.info.labels) if row[5] == "person" and row[4] > 0.9
    ]


def test_its_outputs_alone_show_that_it_is_no_sigmoid_detr(monkeypatch):
    monkeypatch.setattr("edgeguard.inference.onnx_detector.metadata_labels", lambda _: None)
    info = load_detector(ModelSpec("detr", exported(DETR), input_size=(320, 256))).info
    assert (info.layout, info.labels, info.notes) == ("detr", None, ())


def test_people_are_found_where_the_pipeline_finds_them():
    detector = load()
    assert (detector.info.layout, detector.info.input_size) == ("detr", (1066, 800))
    for index, frame in enumerate(video_frames(every=150, count=5)):
        found = detect(detector, frame)
        cv2.imwrite(str(CACHE / f"vtest-{index}.png"), draw(frame, found, detector.info.labels))
        expected = pipeline_rows(frame)
        of_all = compare(rows_from_found(found, detector.info.labels), expected)
        of_people = compare(people(found, detector), [row for row in expected if row[5] == "person"])
        print(f"all: {of_all}, people: {of_people}")
        assert of_people.pairs >= 3
        assert of_all.min_iou >= 0.9
        assert of_people.max_score_difference < 0.005
        # The resizers differ by one grey level here and there, which sways the van between car and truck.
        assert of_all.max_score_difference < 0.1


@pytest.mark.parametrize("input_size", [(512, 384), (512, 512), (768, 384)])
def test_a_smaller_input_finds_the_same_people_with_or_without_padding(input_size):
    [frame] = video_frames(every=1, count=1)
    detector = load(input_size=input_size)
    expected = [row for row in pipeline_rows(frame) if row[5] == "person"]
    agreement = compare(people(detect(detector, frame), detector), expected)
    print(agreement)
    assert agreement.pairs >= 3
    assert agreement.min_iou >= 0.6


def test_the_comparison_notices_a_moved_missing_or_mislabelled_box():
    person, car = (10, 10, 50, 110, 0.99, "person"), (200, 10, 300, 60, 0.95, "car")
    assert compare([person, car], [person, car]).min_iou == 1
    assert compare([(20, 10, 60, 110, 0.99, "person")], [person]).min_iou == 0.6
    assert compare([person], [person, car]).min_iou == 0
    assert compare([(*person[:5], "dog")], [person]).min_iou == 0
