"""edgeguard's own work on a stream, in one bare loop: no ring, no messages between processes, and no books.

It checks each frame, runs the model, and publishes the result. With parts, it keeps each one's picture.
It prints a line a frame. Arguments: URL MODEL EVERY_NTH BROKER_PORT. The other frames are only checked.
"""

import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5

from edgeguard.capture import kept_pictures
from edgeguard.capture.picture import SignalCheck
from edgeguard.capture.sources.decoding import PictureReader
from edgeguard.core.frames.frame import Frame, Inspection, RunIdentity, result_json
from edgeguard.core.rules import judge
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
    labels, view, run = (
        detector.info.labels,
        SimpleNamespace(ignore=[], rules={}),
        RunIdentity("bare", None, ""),
    )
    client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
    client.connect("127.0.0.1", int(sys.argv[4]))
    client.loop_start()
    with av.open(url, options={"rtsp_transport": "tcp"}) as stream:
        for number, frame in enumerate(stream.decode(video=0)):
            picture = reader.read(frame)
            check.fault(picture, number / 30, predicted=not frame.key_frame)
            watch.check(picture, number / 30)
            if number % every_nth == 0:
                found = detect(detector, picture)
                inspection = Inspection("model", labels, found, judge(found, labels, view), 1.0)
                result = result_json(Frame("top", number, 0.0, outcome=inspection, run=run))
                client.publish("bare/results/top", result, qos=1)
                if every_nth > 1:
                    (folder.parents[1] / "part.jpg").write_bytes(
                        kept_pictures.encode(np.asarray(picture), None)
                    )
            print(flush=True)
