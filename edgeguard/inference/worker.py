"""The worker process: loads one model, then answers jobs in order until it is killed."""

import gc
import os
import queue
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NoReturn

from edgeguard.errors import ModelError
from edgeguard.inference.detector import LANES, Detector, cropped, in_frame
from edgeguard.inference.load import import_runtime, load_detector
from edgeguard.inference.trial import trial_p95_ms, warm_up
from edgeguard.inference.verifying import verified_spec, verify_model
from edgeguard.ipc.lifetime import allow_profiling, give_way
from edgeguard.ipc.parent import Heartbeat, Parent
from edgeguard.ipc.worker_messages import (
    GiveWay,
    ImportRuntime,
    Job,
    JobDone,
    JobTooOld,
    LoadModel,
    ModelFault,
    ModelReady,
    RuntimeImported,
    SampleJudged,
    TrialBegins,
)
from edgeguard.modelspec import ModelPin

if TYPE_CHECKING:
    from edgeguard.ipc.slots import Slots

# The supervisor sends no more jobs than there are lanes, which bounds this queue.
_Prepared = queue.SimpleQueue[tuple[Job, int, float]]


def _serve(parent: Parent) -> None:
    order: LoadModel | ImportRuntime = parent.receive()
    while isinstance(order, ImportRuntime):
        import_runtime()
        parent.send(RuntimeImported())
        order = parent.receive()
    detector = load_detector(verified_spec(order.spec, order.pin or ModelPin()))
    from edgeguard.ipc.slots import Slots  # It imports OpenCV, of which a plug-in may bring its own.

    rings = {ring.fd: Slots(ring, writable=False) for ring in order.rings}
    test_answer = None if order.pin is None else verify_model(detector, order.pin)
    if order.sample_cameras or order.sample_jobs:
        from edgeguard.samples.bench import try_on_samples  # Only a line with samples pays for it.

        try_on_samples(detector, order, lambda: parent.send(SampleJudged()))
    views = [cropped(rings[ring.fd][0], order.regions.get(ring.fd)) for ring in order.rings]
    warm_ms = warm_up(detector, [(view.shape[1], view.shape[0]) for view in views], paced=order.paced)
    p95_ms = None
    if order.trial_limit_ms is not None:
        parent.send(TrialBegins())
        p95_ms = trial_p95_ms(detector, views[0], order.trial_limit_ms, paced=order.paced)
    gc.freeze()  # Otherwise each full collection would walk through all that the imports made.
    parent.send(ModelReady(detector.info, warm_ms, p95_ms, test_answer))

    prepared: _Prepared = queue.SimpleQueue()
    # The lane that was used last is used next, since its buffers may still be in the processor's cache.
    free_lanes: queue.LifoQueue[int] = queue.LifoQueue()
    for lane in range(LANES):
        free_lanes.put(lane)
    preparing = (parent, lambda: _prepare_jobs(parent, detector, rings, free_lanes, prepared))
    threading.Thread(target=_run_to_the_end, args=preparing, name="prepare", daemon=True).start()
    # Inference stays on the thread that loaded the model, because a plug-in's GPU context may need that.
    while True:
        job, lane, preprocess_ms = prepared.get()
        started_s = time.monotonic()
        if started_s > job.start_by_s:
            free_lanes.put(lane)
            parent.send(JobTooOld())
            continue
        outputs = detector.infer(lane)
        inferred_s = time.monotonic()
        answers = zip(detector.decode(lane, outputs), job.frames, strict=True)
        found = [in_frame(answer, region) for answer, (_, _, region) in answers]
        done_s = time.monotonic()
        infer_ms, postprocess_ms = (inferred_s - started_s) * 1000, (done_s - inferred_s) * 1000
        free_lanes.put(lane)
        parent.send(JobDone(found, preprocess_ms, infer_ms, postprocess_ms, done_s))


def _prepare_jobs(
    parent: Parent,
    detector: Detector,
    rings: Mapping[int, "Slots"],
    free_lanes: queue.LifoQueue[int],
    prepared: _Prepared,
) -> None:
    while True:
        while isinstance(job := parent.receive(), Heartbeat | GiveWay):
            if isinstance(job, GiveWay):
                give_way()
            else:
                parent.send(job)
        lane, started_s = free_lanes.get(), time.monotonic()
        detector.prepare(lane, [cropped(rings[ring][slot], region) for ring, slot, region in job.frames])
        prepared.put((job, lane, (time.monotonic() - started_s) * 1000))


def _run_to_the_end(parent: Parent, work: Callable[[], None]) -> NoReturn:
    """A fault on either thread ends the process at once, with its cause told."""
    try:
        work()
    except (EOFError, ConnectionError):
        pass
    except Exception as error:
        if isinstance(error, ModelError):
            parent.send(ModelFault(str(error), error.key, getattr(error, "mismatch", None)))
        else:
            traceback.print_exc()
            parent.send(ModelFault(repr(error), "path"))
    finally:
        sys.stderr.flush()
        os._exit(1)


if __name__ == "__main__":
    _parent = Parent(oom_score=1000)
    allow_profiling()
    _run_to_the_end(_parent, lambda: _serve(_parent))
