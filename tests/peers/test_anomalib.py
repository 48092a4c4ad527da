"""PatchCore and PaDiM on Magnetic-tile, beside anomalib's own answers and through the running service."""

import cv2
import numpy as np
import pytest

from edgeguard.capture import kept_pictures
from edgeguard.inference.detector import detect
from edgeguard.inference.load import load_detector
from edgeguard.modelspec import ModelSpec
from peers.anomalib_reference import INPUT_SIZES, fitted, pictures
from support.waiting import wait_for

pytestmark = pytest.mark.timeout(1200)


@pytest.mark.parametrize("name", INPUT_SIZES)
def test_scores_and_verdicts_are_anomalibs(name):
    path, expected = fitted(name)
    detector = load_detector(ModelSpec(name, path))
    assert (detector.info.layout, detector.info.notes) == ("anomalib", ())
    errors, agreed, failed = [], 0, 0
    for picture in pictures()["unseen"]:
        found, (score, is_bad) = detect(detector, cv2.imread(str(picture))), expected[picture.name]
        errors.append(abs(found.score - score))
        agreed, failed = agreed + (bool(found.rows) == is_bad), failed + is_bad
    print(f"{name}: scores within {max(errors):.4f}; {agreed} of {len(errors)} verdicts agree; {failed} fail")
    assert len(errors) == 200 and 10 < failed < 190
    assert max(errors) <= 0.04 and agreed >= 198


def test_one_inspects_a_watched_folder_and_the_other_takes_over(device, tmp_path):
    (folder := tmp_path / "drop").mkdir()
    camera = {"source": str(folder), "width": 256, "height": 256, "triggered": True}
    models = [{"name": name, "path": str(fitted(name)[0])} for name in ("patchcore", "padim")]
    # No model meets this limit, so the service falls back once it has timed enough frames.
    tables = {"playbook": {"latency": {"p95_above": "1ms", "for": "5s"}}, "device": {"keep_pictures": "10MB"}}
    device.start(cameras={"tile": camera}, models=models, **tables)
    wait_for(lambda: device.status()["worker_pid"], "the model to load", 120)
    references = {name: load_detector(ModelSpec(name, fitted(name)[0])) for name in INPUT_SIZES}
    unseen, by_model = pictures()["unseen"], {name: [] for name in INPUT_SIZES}
    for index, path in enumerate(
        each for pair in zip(unseen[:100], unseen[100:], strict=True) for each in pair
    ):
        picture = cv2.resize(cv2.imread(str(path)), (256, 256), interpolation=cv2.INTER_AREA)
        cv2.imwrite(str(tmp_path / "next.png"), picture)
        name = (tmp_path / "next.png").rename(folder / f"{index}.png").name
        [result] = wait_for(lambda name=name: [r for r in device.results if r["frame_name"] == name], name)
        expected = detect(references[result["model"]], picture)
        assert result["score"] == pytest.approx(expected.score, abs=1e-3)
        assert result["result"] == ("detected" if expected.rows else "clear")
        by_model[result["model"]].append(result["result"])
        if len(set(by_model["padim"])) == 2:
            break
    print({name: (each.count("clear"), each.count("detected")) for name, each in by_model.items()})
    assert all(set(each) == {"clear", "detected"} for each in by_model.values())
    device.wait_event("model_switched", to="padim")
    # The tiles are grey, so any colour in a kept picture is the heat map.
    kept = wait_for(lambda: list(device.state_dir.rglob("*.jpg")), "a kept picture")
    assert max(np.ptp(kept_pictures.load(path), axis=2).max() for path in kept) > 40
