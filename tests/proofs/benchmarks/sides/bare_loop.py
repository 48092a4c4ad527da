"""The ceiling for throughput: `session.run` on a ready tensor, and a process that only decodes the stream.

python -m proofs.benchmarks.sides.bare_loop MODEL SIDE URL SECONDS SPINNING
"""

import multiprocessing
import sys
import time

import av
import numpy as np
import onnxruntime


def decode(url, decoded):
    with av.open(url, options={"rtsp_transport": "tcp", "probesize": "32", "analyzeduration": "0"}) as stream:
        for frame in stream.decode(video=0):
            frame.to_ndarray(format="bgr24")
            decoded.value += 1


def main(model, side, url, seconds, spinning):
    decoded = multiprocessing.RawValue("i")
    decoder = multiprocessing.Process(target=decode, args=(url, decoded), daemon=True)
    decoder.start()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", spinning)
    session = onnxruntime.InferenceSession(model, options)
    feed = {"images": np.random.default_rng(0).random((1, 3, int(side), int(side)), np.float32)}
    while decoded.value < 30 and decoder.is_alive():
        session.run(None, feed)
    runs, began_s = 0, time.monotonic()
    while (took_s := time.monotonic() - began_s) < float(seconds):
        session.run(None, feed)
        runs += 1
    if not decoder.is_alive():
        sys.exit("the decoder has stopped")
    print(runs / took_s)


if __name__ == "__main__":
    main(*sys.argv[1:])
