"""edgeguard's own checks and model on a stream, in one bare loop: no ring, no messages, no books, no results.

It prints a line a frame. Arguments: URL MODEL EVERY_NTH, where the other frames are only checked.
"""

import sys
import tempfile
from pathlib import Path

import av

from edgeguard.capture.picture import SignalCheck
from edgeguard.capture.sources.decoding import PictureReader
from edgeguard.inference.detector import detect
from edgeguard.inference.load import load_detector
from edgeguard.ipc.camera_messages import PictureLimits
from edgeguard.ipc.picture_check_messages import CheckPictures
from edgeguard.modelspec import ModelSpec
from edgeguard.picture_check.watch import PictureCheck
from proofs.benchmarks.sides.rig import reference_for

if __name__ == "__main__":
    url, model, every_nth, size = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), (1920, 1080)
    detector, reader = load_detector(ModelSpec("model", model)), PictureReader()
    check, watch = SignalCheck(PictureLimits(True, None, 5.0)), PictureCheck(lambda _: None, size, 8)
    folder = Path(tempfile.mkdtemp(dir=model.parent)) / "sight" / "top"
    watch.follow(CheckPictures(reference_for(size, model.parent), True, folder, by_trigger=every_nth > 1))
    with av.open(url, options={"rtsp_transport": "tcp"}) as stream:
        for number, frame in enumerate(stream.decode(video=0)):
            picture = reader.read(frame)
            check.fault(picture, number / 30, predicted=not frame.key_frame)
            watch.check(picture, number / 30)
            print(number % every_nth or len(detect(detector, picture).rows), flush=True)
