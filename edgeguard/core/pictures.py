"""Snapshots, and which pictures of frames and parts are kept. A child encodes them from the ring. Pure."""

import base64
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from edgeguard.config.schema import Config
from edgeguard.core.encoder import Encoder
from edgeguard.core.equipment import Equipment
from edgeguard.core.frames.frame import Frame, Inspection, detections_of, score_of
from edgeguard.core.quality.pass_pictures import PassPictures
from edgeguard.errors import UserError
from edgeguard.ipc.picture_messages import Encoded, EncodePicture, KeepPicture, ShowPicture
from edgeguard.ipc.ring import Ring
from edgeguard.messages.line import iso_utc
from edgeguard.picture_check.files import picture_path
from edgeguard.text.sentences import say
from edgeguard.types import PictureReason

FOLDER = "pictures"
PARTS_FOLDER = "part_pictures"
# Rejected frames of a revision on probation, without loss, since a JPEG could be judged differently.
EXACT_FOLDER = "probation_pictures"
_EXACT_BYTES, _MOST_EXACT = 200_000_000, 12
SHADOW_FOLDER = "shadow_pictures"
_SHADOW_BYTES = 200_000_000
_FRAME_WITHIN_S = 5.0
# Inspection comes first: pictures may hold only this much of a ring, and wait only so long for a verdict.
_MOST_SLOTS = 8
_OR_MOST_BYTES = 32_000_000
_MOST_SHARE_OF_RING = 1 / 3
_WAIT_FOR_VERDICT_S = 1.0
_REMEMBERED_FILES = 4000
# Two parts can dispute a frame, so its file is remembered a little beyond the first verdict.
_REMEMBERED_AFTER_A_VERDICT = 64
_PICTURE_FAULTS = (
    *get_args(PictureReason),
    "black",
    "frozen",
    "no_part",
    "same_part",
    "no_reference",
    "off_pin",
)

_Key = tuple[str, int]  # a frame's camera and seq
# It gets the fields of a reply, or why there is no picture.
Shown = Callable[[dict[str, Any] | UserError], None]


@dataclass(slots=True)
class _Borrowed:
    """A frame that stays in its slot until the last of its users lets it go."""

    frame: Frame
    ring: Ring
    slot: int
    give_back: Callable[[], None]
    since_s: float
    users: int = 1

    @property
    def inspection(self) -> Inspection | None:
        return self.frame.outcome if isinstance(self.frame.outcome, Inspection) else None

    @property
    def is_clear(self) -> bool:
        return self.inspection is not None and self.inspection.verdict.result == "clear"


class Pictures:
    def __init__(self, equipment: Equipment) -> None:
        self._equipment, self._effects = equipment, equipment.effects
        self._encoder = Encoder(equipment.effects, lambda: equipment.rings)
        self._wanted: dict[str, list[Shown]] = {}
        self._slots: Counter[str] = Counter()
        # A part's verdict decides whether its pictures are kept, so its frames wait here for it.
        self._waiting: dict[_Key, _Borrowed] = {}
        self._kept_as: dict[_Key, Literal["pass", "fail"]] = {}
        self._on_record: deque[_Key] = deque()
        self._passes = PassPictures(equipment.run.run_id)
        # The latest of those files, each with its camera, while they are wanted.
        self.exact: deque[tuple[str, Path]] = deque(maxlen=_MOST_EXACT)
        self.wants_exact = False
        self.dropped = 0

    @property
    def config(self) -> Config:
        return self._equipment.revision.config

    def snapshot(self, camera: str, done: Shown) -> None:
        """The next frame, even a refused one. Those who ask while it is awaited all get the same."""

        def give_up() -> None:
            if done in self._wanted.get(camera, ()):
                self._wanted[camera].remove(done)
                done(UserError(say("pictures.no_frame", camera=camera, within_s=_FRAME_WITHIN_S)))

        self._wanted.setdefault(camera, []).append(done)
        self._effects.call_later(_FRAME_WITHIN_S, give_up)

    def of_camera(self, camera: str, kind: Literal["reference", "drift"], done: Shown) -> None:
        """Both kinds belong to the reference that is in use, and so to its product."""
        order, product = self._equipment.cameras.picture_check_of(camera), self._equipment.run.product
        if (reference := order.reference) is None:
            raise UserError(say("pictures.no_reference", camera=camera))
        facts: dict[str, Any] = {
            "camera": camera,
            "product": product,
            "seq": None,
            "model": None,
            "detections": [],
        }
        x1, y1, x2, y2 = reference.region
        # Until a sound frame has come, there is only the reference's own small picture.
        small = {"width": x2 - x1, "height": y2 - y1, "taken_ts": None, "jpeg_base64": reference.jpeg}

        def shown(picture: dict[str, Any] | UserError) -> None:
            if not picture and kind == "drift":
                picture = UserError(say("pictures.no_drift", camera=camera))
            done(picture if isinstance(picture, UserError) else facts | (picture or small))

        self.stored(picture_path(order.folder, reference, "faulty" if kind == "drift" else "sound"), shown)

    def stored(self, path: Path, done: Shown) -> None:
        """A picture's file, for a reply. It gives no fields if the file is gone."""

        def encoded(answer: Encoded) -> None:
            if answer.jpeg and answer.size and answer.written_unix_s is not None:
                (width, height), taken_ts = answer.size, iso_utc(answer.written_unix_s)
                done({"width": width, "height": height, "taken_ts": taken_ts, **_as_text(answer.jpeg)})
            else:
                done({})

        if not self._encoder.send(ShowPicture(path), encoded):
            done(UserError(say("pictures.not_encoded")))

    def offer(self, frame: Frame) -> None:
        """Call when the frame has its outcome, and is still in its slot."""
        is_detected = isinstance(frame.outcome, Inspection) and frame.outcome.verdict.result == "detected"
        camera, limit_bytes = frame.camera, self.config.device.keep_pictures_bytes
        wanted = self._wanted.get(camera, ())
        keep = None
        if limit_bytes is not None and is_detected:
            keep = KeepPicture(self.config.state_dir / FOLDER, _file_name(frame), limit_bytes)
        # Under overload the ring is short of room, and such a picture shows no fault.
        is_worth_keeping = isinstance(frame.outcome, Inspection) or frame.outcome in _PICTURE_FAULTS
        is_for_parts = is_worth_keeping and self._keeps_parts_of(camera)
        if not (is_worth_keeping or frame.outcome == "between_parts"):
            return
        is_exact = self.wants_exact and is_detected and self.config.sees_parts(camera)
        if not wanted and keep is None and not (is_for_parts or is_exact):
            return
        if (borrowed := self._borrow(frame)) is None:
            self.dropped += keep is not None or (is_for_parts and is_detected)
            return
        if (wanted or keep is not None) and self._encode(borrowed, keep, wanted):
            self._wanted.pop(camera, None)
        if is_exact:
            self._keep_exact(borrowed)
        if is_for_parts:
            self._waiting[camera, frame.seq] = borrowed
        else:
            self._let_go(borrowed)

    def keep_for_part(self, frames: Sequence[Frame], kind: Literal["pass", "fail"]) -> dict[str, str | None]:
        """By camera: the picture's file below the state folder, if it is being kept."""
        self._decide([key for each in frames if (key := (each.camera, each.seq)) in self._waiting], kind)
        return {frame.camera: self._kept_file(frame) for frame in frames}

    def _kept_file(self, frame: Frame) -> str | None:
        key = (frame.camera, frame.seq)
        if (kept_as := self._kept_as.get(key)) is None:
            return None
        self._on_record.append(key)
        if len(self._on_record) > _REMEMBERED_AFTER_A_VERDICT:
            self._kept_as.pop(self._on_record.popleft(), None)
        return f"{PARTS_FOLDER}/{kept_as}/{_file_name(frame)}"

    def keep_for_shadow(self, frame: Frame, slot: int, on_done: Callable[[], None]) -> str | None:
        """The caller holds the slot, until `on_done` or else until this gives None."""
        ring = next((each for each in self._equipment.rings if each.fd == frame.ring_fd), None)
        keep = KeepPicture(self.config.state_dir / SHADOW_FOLDER, _file_name(frame), _SHADOW_BYTES)
        if ring and self._encoder.send(EncodePicture(ring, slot, keep, False), lambda _: on_done()):
            return f"{SHADOW_FOLDER}/{keep.name}"
        return None

    def is_in_no_part(self, frame: Frame) -> None:
        if (waiting := self._waiting.pop((frame.camera, frame.seq), None)) is not None:
            self._let_go(waiting)

    def tick(self, now_s: float, *, has_shadow: bool = False) -> None:
        for key, borrowed in list(self._waiting.items()):
            if now_s - borrowed.since_s > _WAIT_FOR_VERDICT_S:
                self._stop_waiting(key)
        keeps_frames = self.config.device.keep_pictures_bytes is not None
        keeps_parts = any(map(self._keeps_parts_of, self.config.cameras))
        self._encoder.tick(now_s, keep_running=keeps_frames or keeps_parts or has_shadow)

    def _keeps_parts_of(self, camera: str) -> bool:
        station = self.config.station
        if station is None or not self.config.sees_parts(camera):
            return False
        return bool(station.keep_pictures.fail_bytes or station.keep_pictures.pass_bytes)

    def _borrow(self, frame: Frame) -> _Borrowed | None:
        camera, slot = frame.camera, frame.slot
        ring = next((each for each in self._equipment.rings if each.fd == frame.ring_fd), None)
        if ring is None or slot is None:
            return None
        small_frames = _OR_MOST_BYTES * ring.slots // ring.size_bytes
        most = min(max(_MOST_SLOTS, small_frames), ring.slots * _MOST_SHARE_OF_RING)
        # Half of the room is left for frames that are being encoded.
        waiting = [key for key in self._waiting if key[0] == camera]
        if len(waiting) >= most / 2:
            self._stop_waiting(waiting[0])
        if self._slots[camera] >= most:
            return None
        self._slots[camera] += 1
        return _Borrowed(
            frame, ring, slot, self._equipment.accounts.flow.take_slot(frame), self._effects.now_s
        )

    def _let_go(self, borrowed: _Borrowed) -> None:
        borrowed.users -= 1
        if borrowed.users == 0:
            self._slots[borrowed.frame.camera] -= 1
            borrowed.give_back()

    def _stop_waiting(self, key: _Key) -> None:
        """With no verdict on the part yet, the frame's own result decides."""
        self._decide([key], "pass" if self._waiting[key].is_clear else "fail")

    def _decide(self, keys: Sequence[_Key], kind: Literal["pass", "fail"]) -> None:
        """The pictures of one part are kept together."""
        station, limit_bytes = self.config.station, None
        if keys and station is not None:
            limits = station.keep_pictures
            limit_bytes = limits.pass_bytes if kind == "pass" else limits.fail_bytes
            if kind == "pass" and limits.chosen_pass_bytes:
                seen = {key[0]: each for key in keys if (each := self._waiting[key].inspection)}
                limit_bytes = limits.chosen_pass_bytes if self._passes.keeps(seen) else None
        for key in keys:
            self._keep(key, kind, limit_bytes)

    def _keep_exact(self, borrowed: _Borrowed) -> None:
        def finish(answer: Encoded) -> None:
            self._let_go(borrowed)
            if not answer.is_lost and borrowed.frame.run == self._equipment.run:
                self.exact.append((borrowed.frame.camera, keep.folder / keep.name))

        name = _file_name(borrowed.frame).removesuffix(".jpg") + ".png"
        keep = KeepPicture(self.config.state_dir / EXACT_FOLDER, name, _EXACT_BYTES)
        borrowed.users += self._encoder.send(EncodePicture(borrowed.ring, borrowed.slot, keep, False), finish)

    def _keep(self, key: _Key, kind: Literal["pass", "fail"], limit_bytes: int | None) -> None:
        borrowed = self._waiting.pop(key)
        if limit_bytes:
            folder = self.config.state_dir / PARTS_FOLDER / kind
            if self._encode(borrowed, KeepPicture(folder, _file_name(borrowed.frame), limit_bytes)):
                self._kept_as[key] = kind
                if len(self._kept_as) > _REMEMBERED_FILES:
                    del self._kept_as[next(iter(self._kept_as))]
        self._let_go(borrowed)

    def _encode(self, borrowed: _Borrowed, keep: KeepPicture | None, wanted: Sequence[Shown] = ()) -> bool:
        def finish(answer: Encoded) -> None:
            self._let_go(borrowed)
            self.dropped += answer.is_lost
            for done in wanted:
                if answer.jpeg:
                    sharpness = {"reference": None, "limit": None, **usual, "value": answer.sharpness}
                    done(_facts(borrowed) | {"sharpness": sharpness} | _as_text(answer.jpeg))
                else:
                    done(UserError(say("pictures.not_encoded")))

        region, usual = None, {}
        if wanted and (camera := self._equipment.cameras.links.get(borrowed.frame.camera)):
            check, whole = camera.picture_check, (0, 0, borrowed.ring.width, borrowed.ring.height)
            region = check.order.reference.region if check.order.reference else camera.config.region or whole
            usual = (check.figures or {}).get("sharpness", {})
        heat = borrowed.inspection.found.heat if borrowed.inspection else None
        order = EncodePicture(borrowed.ring, borrowed.slot, keep, bool(wanted), heat, region)
        is_sent = self._encoder.send(order, finish)
        borrowed.users += is_sent
        self.dropped += not is_sent and keep is not None
        return is_sent


def _as_text(jpeg: bytes) -> dict[str, str]:
    return {"jpeg_base64": base64.b64encode(jpeg).decode()}


def picture_name(run_id: str, camera: str, seq: int) -> str:
    """No part id and no frame name goes into a path."""
    return f"{run_id}-{camera[:60]}-{seq:09d}.jpg"


def _file_name(frame: Frame) -> str:
    assert frame.run is not None
    return picture_name(frame.run.run_id, frame.camera, frame.seq)


def _facts(borrowed: _Borrowed) -> dict[str, Any]:
    frame, inspection = borrowed.frame, borrowed.inspection
    return {
        "camera": frame.camera,
        "seq": frame.seq,
        "taken_ts": iso_utc(frame.finished_unix_s - (frame.finished_s - frame.at_s)),
        "product": frame.run and frame.run.product,
        "reason": None if inspection else frame.outcome,
        "width": borrowed.ring.width,
        "height": borrowed.ring.height,
        "model": inspection and inspection.model,
        "score": inspection and score_of(inspection),
        "failed_rules": list(inspection.verdict.failed_rules) if inspection else [],
        "detections": detections_of(inspection) if inspection else [],
    }
