"""Whether converting a frame after its resize changes verdicts, beside converting it first with FFmpeg.

Picture references are made from FFmpeg's pictures, as stored ones were, and are held against the luma.
It needs yolov8n_int8.onnx in .cache/peers, as tests/peers/test_trained_yolo.py does.
"""

import sys
import tempfile
from pathlib import Path

import av
import numpy as np

from edgeguard.capture.sources.decoding import PictureReader
from edgeguard.inference.detector import detect
from edgeguard.inference.load import load_detector
from edgeguard.modelspec import ModelSpec
from edgeguard.picture_check.checking import ReferenceCheck
from edgeguard.picture_check.learning import learn
from edgeguard.picture_check.measuring import thumbnail
from edgeguard_sim.wafer import Wafer
from peers.exports import CACHE, ROOT
from support.rtsp import need_vtest

MOST_CHANGED = 0.005
WAFERS = 600


def wafer_clip(path, size):
    wafer = Wafer(0, *size, 0.5)
    with av.open(path, "w") as clip:
        stream = clip.add_stream("libx264", 30, {"preset": "ultrafast", "crf": "20"})
        stream.width, stream.height = size
        for index in range(WAFERS):
            clip.mux(stream.encode(av.VideoFrame.from_ndarray(wafer.picture(index), "bgr24")))
        clip.mux(stream.encode())
    return path


def compare(name, clip, model):
    detector, counts, greys = load_detector(ModelSpec("model", model, threads=1)), [], []
    with av.open(clip) as video:
        for frame in video.decode(video=0):
            bgr, raw = frame.to_ndarray(format="bgr24"), PictureReader().read(frame)
            region = (0, 0, frame.width, frame.height)
            # The last shows what any change that nobody could see does to the model.
            counts.append([len(detect(detector, each).rows) for each in (bgr, raw, np.minimum(bgr, 254) + 1)])
            greys.append([thumbnail(each, region) for each in (bgr, raw)])
    reference = learn([first for first, _ in greys[:: len(greys) // 50]], region[2:], region, "live")
    judges, (first, late, brighter) = [ReferenceCheck(reference) for _ in range(2)], np.array(counts).T
    refused = np.array(
        [
            [bool(judge.judge(grey, at)) for judge, grey in zip(judges, each, strict=True)]
            for at, each in enumerate(greys)
        ]
    )
    changed = int(np.sum(((first > 0) != (late > 0)) | (refused[:, 0] != refused[:, 1])))
    print(
        f"{name}: {changed} of {len(counts)} verdicts changed; {np.sum(first > 0)} had findings. "
        f"The number of findings differs in {np.sum(first != late)}: {first.sum()}, then {late.sum()}. "
        f"With each level one higher, it differs in {np.sum(first != brighter)}. "
        f"The reference refused {refused[:, 0].sum()} frames before, and {refused[:, 1].sum()} now.",
        flush=True,
    )
    return changed <= MOST_CHANGED * len(counts)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        is_met = [
            compare(
                f"wafers at {size[1]}p",
                wafer_clip(Path(folder, "a.mp4"), size),
                ROOT / "models/wafer_heavy.onnx",
            )
            for size in ((1280, 720), (1920, 1080))
        ]
    is_met.append(compare("vtest.avi", need_vtest(), CACHE / "yolov8n_int8.onnx"))
    sys.exit(not all(is_met))
