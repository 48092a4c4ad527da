"""The main job on real input: vtest.avi over RTSP, through DETR in the running service, out over MQTT."""

import subprocess
from statistics import geometric_mean, median

import av
import cv2
import numpy as np
import pytest

from peers.detr_reference import compare, pipeline_rows, rows_from_result
from peers.exports import CACHE, DETR, exported
from support.broker import strict_json
from support.rtsp import H264, ffmpeg, need_vtest
from support.waiting import need, wait_for

pytestmark = pytest.mark.timeout(1200)

# RTSP has no frame numbers. The end of a black lead-in ties the service's `seq` to the video's frames.
LEAD_IN_FRAMES = 80
FULL_SIZE, SMALL_SIZE = (1066, 800), (512, 384)


def latency_s(device, model):
    drawings = CACHE / f"drawn-{model}"
    done = device.cli("detect", need_vtest(), "--model", model, "--frames", 1, "--json", "--draw", drawings)
    assert done.returncode == 0, done.stderr
    return strict_json(done.stdout)["latency_ms"] / 1000


def with_their_frames(results, clip):
    """The inspected results from after the lead-in, each with the picture that it is about."""
    black_seq = next(each["seq"] for each in results if each["reason"] == "black")
    first_seq = next(each["seq"] for each in results if each["seq"] > black_seq and each["reason"] != "black")
    with av.open(str(clip)) as video:
        length = video.streams.video[0].frames
        by_index = {
            (each["seq"] - first_seq + LEAD_IN_FRAMES) % length: each
            for each in results
            if each["seq"] >= first_seq and each["model"]
        }
        return [
            (by_index[index], frame)
            for index, frame in enumerate(video.decode(video=0))
            if index in by_index and index >= LEAD_IN_FRAMES
        ]


def people(rows):
    return [row for row in rows if row[5] == "person"]


def reference_rows(frame, size):
    """Resized as in the service, since any other way moves a half-hidden person in some frames.

    Timing picks the frames here. test_detr.py compares fixed ones with the pipeline's own resizing.
    """
    luma, chroma = np.split(frame.to_ndarray(format="yuv420p"), [frame.height])
    planes = [luma, *chroma.reshape(2, frame.height // 2, -1).repeat(2, 1).repeat(2, 2)]
    if size[0] < frame.width:  # The service shrinks before it converts, and enlarges afterwards.
        planes = [cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in planes]
    picture = av.VideoFrame.from_ndarray(np.stack(planes), format="yuv444p").to_ndarray(format="bgr24")
    rows = pipeline_rows(cv2.resize(picture, size, interpolation=cv2.INTER_LINEAR_EXACT), size)
    scales = (frame.width / size[0], frame.height / size[1]) * 2
    return [(*np.multiply(row[:4], scales), *row[4:]) for row in rows]


def test_people_are_found_published_and_a_smaller_input_takes_over(device, broker, rtsp, tmp_path):
    clip, heard = tmp_path / "vtest.mp4", tmp_path / "heard"
    ffmpeg("-i", need_vtest(), "-vf", f"tpad=start={LEAD_IN_FRAMES}", *H264, clip)
    rung = {"path": str(exported(DETR)), "score_threshold": 0.5}
    tables = {
        "cameras": {"yard": {"source": rtsp.url(), "width": 768, "height": 576, "black_after": "100ms"}},
        "models": [{"name": "full", **rung}, {"name": "small", "input_size": list(SMALL_SIZE), **rung}],
        "inference": {"max_frame_age": "500ms", "timeout": "2m"},
        "mqtt": {"url": broker.url},
    }
    device.configure(**tables)
    # A limit that only the smaller input meets, however fast this machine is.
    full_s, small_s = latency_s(device, "full"), latency_s(device, "small")
    limit = {"p95_above": f"{geometric_mean([full_s, small_s]):.3f}s", "for": f"{8 + 5 * full_s:.0f}s"}

    command = [need("mosquitto_sub"), "-h", "127.0.0.1", "-p", str(broker.port), "-t", "edgeguard/line1/#"]
    with heard.open("w") as output, subprocess.Popen(command, stdout=output) as subscriber:
        try:
            device.start(**tables, playbook={"latency": limit})
            wait_for(lambda: device.status()["worker_pid"], "DETR to load", 300)
            rtsp.publish(clip)
            switch = device.wait_event("model_switched", timeout_s=400)
            device.wait_results(4, model="small")
            status = device.status()
            device.stop()
            wait_for(lambda: '"offline"' in heard.read_text(), "the last status")
        finally:
            subscriber.terminate()

    assert {"from": "full", "to": "small", "reason": "latency"}.items() <= switch["data"].items()
    assert (status["state"], status["model"]) == ("degraded", "small")
    device.assert_every_frame_has_one_result_in_order()
    messages = [strict_json(line) for line in heard.read_text().splitlines()]
    assert switch in messages
    pairs = with_their_frames([each for each in messages if "seq" in each], clip)
    print(f"{limit}: {switch['message']}")

    for model, size in (("full", FULL_SIZE), ("small", SMALL_SIZE)):
        checked = [(result, frame) for result, frame in pairs if result["model"] == model][:4]
        assert len(checked) >= 3
        print(f"{model}: {median(result['latency_ms'] for result, _ in checked):.0f} ms")
        for result, frame in checked:
            ours, theirs = rows_from_result(result), reference_rows(frame, size)
            of_people = compare(people(ours), people(theirs))
            print(f"  seq {result['seq']}: all {compare(ours, theirs)}, people {of_people}")
            assert of_people.pairs >= 2
            assert of_people.min_iou >= 0.9
            # The conversions differ by a grey level here and there, which sways a half-hidden person's score.
            assert of_people.max_score_difference < 0.1
