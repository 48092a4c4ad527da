"""Snapshots, and the pictures of frames with detections. A child encodes them, straight from the ring."""

import asyncio
import base64
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from edgeguard.config.schema import Config
from edgeguard.errors import UserError
from edgeguard.ipc.camera_messages import Encoded, EncodePicture, KeepPicture
from edgeguard.ipc.ring import Ring
from edgeguard.reporting.results import Inspection, detections_of
from edgeguard.supervisor.child import Child
from edgeguard.supervisor.frames.flow import FrameFlow, Ticket

FOLDER = "pictures"
_FRAME_WITHIN_S = 5.0
_ENCODED_WITHIN_S = 15.0
_IDLE_FOR_S = 60.0
_STARTS_APART_S = 3.0
_MOST_SLOTS = 8
# Inspection comes first: this share of a ring is all that pictures may hold.
_MOST_SHARE_OF_RING = 1 / 3


class _Job(NamedTuple):
    began_s: float
    give_back_slot: Callable[[], None]
    encoded: asyncio.Future[bytes | None] | None


class Pictures:
    def __init__(self, config: Config, flow: FrameFlow, rings: Callable[[], Sequence[Ring]]) -> None:
        self.config, self._flow, self._rings = config, flow, rings
        self._child: Child | None = None
        self._child_rings: Sequence[Ring] = ()
        self._jobs: deque[_Job] = deque()
        self._busy_s = self._start_at_s = 0.0
        self._wanted: dict[str, asyncio.Future[tuple[dict[str, Any], asyncio.Future[bytes | None]]]] = {}
        self.dropped = 0

    async def snapshot(self, camera: str) -> dict[str, Any]:
        """The next frame that is inspected, with what was found in it."""
        if camera in self._wanted:
            raise UserError(f"a snapshot of camera {camera} is being taken already")
        self._wanted[camera] = asyncio.get_running_loop().create_future()
        try:
            facts, encoded = await asyncio.wait_for(self._wanted[camera], _FRAME_WITHIN_S)
        except asyncio.TimeoutError:
            raise UserError(f"no frame from camera {camera} was inspected in {_FRAME_WITHIN_S:g} s") from None
        finally:
            del self._wanted[camera]
        if (jpeg := await encoded) is None:
            raise UserError("the picture could not be encoded")
        return {**facts, "jpeg_base64": base64.b64encode(jpeg).decode()}

    def offer(self, ticket: Ticket, inspection: Inspection) -> None:
        """Call before the ticket is settled, while the frame is still in its slot."""
        wanted, limit_bytes = self._wanted.get(ticket.camera), self.config.device.keep_pictures_bytes
        wanted = None if wanted is None or wanted.done() else wanted
        keep = None
        if limit_bytes is not None and inspection.verdict.result == "detected" and inspection.run is not None:
            name = f"{inspection.run.run_id}-{ticket.camera[:60]}-{ticket.seq:09d}.jpg"
            keep = KeepPicture(self.config.state_dir / FOLDER / name, limit_bytes)
        if wanted is None and keep is None:
            return
        ring = next(each for each in self._rings() if each.fd == self._flow.queues[ticket.camera].ring_fd)
        has_room = len(self._jobs) < min(_MOST_SLOTS, ring.slots * _MOST_SHARE_OF_RING)
        if not has_room or ticket.slot is None or (child := self._encoder()) is None:
            self.dropped += keep is not None
            return
        encoded = asyncio.get_running_loop().create_future() if wanted is not None else None
        child.send(EncodePicture(ring, ticket.slot, keep, wanted is not None))
        self._busy_s = time.monotonic()
        self._jobs.append(_Job(self._busy_s, self._flow.borrow_slot(ticket), encoded))
        if wanted is not None and encoded is not None:
            facts = {"camera": ticket.camera, "seq": ticket.seq, "width": ring.width, "height": ring.height}
            wanted.set_result(
                ({**facts, "model": inspection.model, "detections": detections_of(inspection)}, encoded)
            )

    def tick(self, now_s: float) -> None:
        if self.config.device.keep_pictures_bytes is not None:
            self._busy_s = now_s
            self._encoder()  # ahead of the first defect, since it takes a while to start
        if self._child is None:
            return
        is_stuck = bool(self._jobs) and now_s - self._jobs[0].began_s > _ENCODED_WITHIN_S
        is_spent = self._child_rings != self._rings() or now_s - self._busy_s > _IDLE_FOR_S
        if is_stuck or (is_spent and not self._jobs):
            self._child.kill()

    def _encoder(self) -> Child | None:
        """None while there is none that knows today's rings."""
        if self._child is None and time.monotonic() >= self._start_at_s:
            self._child_rings = self._rings()
            descriptors = [ring.fd for ring in self._child_rings]
            self._start_at_s = time.monotonic() + _STARTS_APART_S
            with suppress(OSError):
                self._child = Child(
                    "pictures", "edgeguard.capture.jpegs", descriptors, self._hear, self._exited
                )
        return self._child if self._child_rings == self._rings() else None

    def _hear(self, message: object) -> None:
        if isinstance(message, Encoded):
            self._finish(message)

    def _finish(self, answer: Encoded) -> None:
        job = self._jobs.popleft()
        job.give_back_slot()
        self.dropped += answer.is_lost
        if job.encoded is not None and not job.encoded.done():
            job.encoded.set_result(answer.jpeg)

    def _exited(self, _how: str) -> None:
        self._child = None
        while self._jobs:
            self._finish(Encoded(None, is_lost=self._jobs[0].encoded is None))
