"""The station: triggers and frames go in, and each verdict is put on record and then shown. Pure."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import count
from typing import Literal, NamedTuple

from edgeguard.core.cameras.journal import is_cut_off
from edgeguard.core.equipment import Equipment
from edgeguard.core.frames.frame import Frame
from edgeguard.core.outputs import Images, MarkInDoubt, SavePlcCounters, StoreRecord, WriteRecord
from edgeguard.core.pictures import Pictures
from edgeguard.core.products import Products
from edgeguard.core.quality.control import Quality
from edgeguard.core.station.alarms import StationAlarms
from edgeguard.core.station.describing import part_message
from edgeguard.core.station.handshake import Handshake, LineState, PlcCounters
from edgeguard.core.station.pairing import PairingState
from edgeguard.core.station.part_ids import id_problem
from edgeguard.core.station.parts import Doubt, FireCamera, Judged, News, Parts, ReleaseFrame
from edgeguard.core.station.plan import plan_of
from edgeguard.core.station.triggers import WiredCamera
from edgeguard.core.status.health import is_ready
from edgeguard.errors import UserError
from edgeguard.messages.parts import Part
from edgeguard.text.sentences import say
from edgeguard.types import PartReason, QualityAlarm, Report

PAIRING_DOCUMENTS = "pairing/"
# A trigger from the broker may be as late as the narrowest window is wide, but within these limits.
_TRIGGER_AGE_S = (0.1, 0.5)
_SAVE_OFFSETS_EVERY_S = 600.0
_MOST_UNSYNCED = 10_000


class _Unsynced(NamedTuple):
    """What waits for a record to reach the disk."""

    frames: Sequence[Frame] = ()
    left_over: Images = ()


class Station:
    def __init__(
        self,
        equipment: Equipment,
        products: Products,
        pictures: Pictures,
        documents: Mapping[str, str],
        counters: PlcCounters,
        quality: Quality,
    ) -> None:
        self._equipment, self._effects = equipment, equipment.effects
        self._products, self._pictures = products, pictures
        plan = plan_of(equipment.revision.config, equipment.run)
        self.parts = Parts(plan, _pairings_in(documents, plan.windows_s))
        self.quality, self.parts.tag_of = quality, quality.tag
        self.handshake, self._has_plc = Handshake(counters), False
        # The frames that may go on their way, each with the reason if it is not to be inspected.
        self.released: deque[ReleaseFrame] = deque()
        self._alarms = StationAlarms(self._effects)
        self._numbers = count(1)
        # By serial: the number and time of a fail's record, which is written again when it is complete.
        self._begun: dict[int, tuple[int, float]] = {}
        self._writing: deque[tuple[Judged, Part]] = deque()
        self._unsynced: dict[str, _Unsynced] = {}
        # By serial: who waits for that part's verdict.
        self._askers: dict[int, Callable[[Part], None]] = {}
        self._saved_pairings: dict[str, tuple[object, ...]] = {}
        self._timer_s: float | None = None

    @property
    def holds_up(self) -> Literal["not_recorded", "out_of_step"] | QualityAlarm | None:
        """Why no part can pass, although frames are inspected."""
        if self.parts.plan.require_record and not self.parts.can_record:
            return "not_recorded"
        return self.quality.stop or ("out_of_step" if self._alarms.is_out_of_step else None)

    @property
    def is_all_synced(self) -> bool:
        return not self._unsynced

    def offsets(self) -> dict[str, dict[str, list[float]]]:
        """For `doctor`: the latest times of each wired camera's triggers and frames."""
        return {
            name: {
                "triggers_s": list(camera.triggers_s),
                "frames_s": list(camera.frames_s),
                "late_s": list(camera.late_s),
                "watched_s": [self._effects.now_s],
            }
            for name, camera in self.parts.cameras.items()
            if isinstance(camera, WiredCamera)
        }

    def configure(self) -> None:
        config = self._equipment.revision.config
        self._act_on(self.parts.replan(plan_of(config, self._equipment.run), self._effects.now_s))
        if config.plc is not None:
            self.handshake.acknowledge, self.handshake.id_order = config.plc.acknowledge, config.plc.id_order
        elif self._has_plc:
            self._forget_plc()
        self._has_plc = config.plc is not None
        self.quality.tick()

    def stop(self) -> None:
        self._save_pairings()
        self._act_on(self.parts.stop(self._effects.now_s))
        self._effects.alarms.replace(self._alarms)
        self.quality.end()

    def remove(self) -> None:
        """An edit has taken the station away."""
        self.stop()
        self._forget_plc()

    def tick(self) -> None:
        self._act_on(self.parts.expire(self._effects.now_s))
        self._save_pairings()
        self.quality.tick()

    # Frames

    def admit(self, frame: Frame) -> None:
        is_triggered, is_changing = self._is_wired(frame.camera), self._products.is_changing
        self._act_on(
            self.parts.admit(
                frame, self._effects.now_s, is_triggered=is_triggered, is_changing_product=is_changing
            )
        )

    def finish(self, frame: Frame) -> None:
        self._act_on(self.parts.finish(frame, self._effects.now_s))
        if not self.parts.is_in_an_open_part(frame):
            self._pictures.is_in_no_part(frame)

    def not_fired(self, camera: str, trigger_s: float) -> None:
        self._act_on(self.parts.not_fired(camera, trigger_s, self._effects.now_s))

    def on_report(self, report: Report) -> None:
        if report.kind == "picture_drift" and (seq := report.data["evidence"]["from_seq"]) is not None:
            self._act_on([Doubt(report.data["cause"], camera=report.data["camera"], from_seq=seq)])

    # Triggers

    def registers(self, state_code: int) -> list[int]:
        refusal, products = self._refusal(), self._equipment.revision.config.products
        product = products.get(self.parts.plan.run.product or "")
        number = 0 if product is None or refusal == "changeover" else product.number or 0
        is_ready = refusal is None and self.quality.stop is None
        line = LineState(is_ready, state_code, number, self.quality.registers)
        return self.handshake.read(self._effects.now_s, line)

    def plc_wrote(
        self,
        address: int,
        values: Sequence[int],
        at_s: float,
        connection: int = 0,
        late_s: float | None = 0.0,
    ) -> None:
        wanted, counters = self.handshake.wanted_product, self.handshake.counters
        trigger = self.handshake.write(address, values, at_s, connection, late_s)
        self.quality.plc_wrote(self.handshake.quality_wishes)
        if self.handshake.counters != counters:
            self._effects.add(SavePlcCounters(self.handshake.counters))
        # The wish comes first: a part that is triggered with it is meant for the new product.
        if self.handshake.wanted_product != wanted:
            self._products.wish(self.handshake.wanted_product)
        if trigger is None:
            return
        if self.parts.plan.parts_by == "trigger":
            refusal = self.quality.refusal_of_repeat(trigger.repeated_id)
            self._trigger(at_s, trigger.number, trigger.part_id, late_s or 0.0, refusal)
        if trigger.part_id or trigger.id_problem:
            self._alarms.part_id("plc", trigger.id_problem)

    def trigger(self, part_id: str | None, sent_unix_s: float | None) -> PartReason | None:
        """From a command. Gives the reason if the part is not inspected."""
        if self.parts.plan.parts_by != "trigger":
            raise UserError(say("station.takes_no_triggers"))
        # A late trigger would get a later part's picture. A wrong clock cannot be told from a delay.
        narrowest_s = min(to_s - from_s for from_s, to_s in self.parts.plan.windows_s.values())
        limit_s = min(max(narrowest_s, _TRIGGER_AGE_S[0]), _TRIGGER_AGE_S[1])
        if sent_unix_s is not None and (age_s := abs(self._effects.unix_s - sent_unix_s)) > limit_s:
            raise UserError(say("station.trigger_is_stale", age_s=age_s, limit_s=limit_s))
        return self._trigger(self._effects.now_s, None, part_id)

    def when_judged(self, tell: Callable[[Part], None]) -> None:
        """For the part that `trigger` has just begun. As the PLC, it hears once the record is written."""
        self._askers[self.parts.triggered_serial] = tell

    # Records

    def record_written(self, is_written: bool) -> None:
        """The answers come in the order of the records."""
        judged, record = self._writing.popleft()
        part = judged.part
        if part.verdict == "pass" and self.parts.plan.require_record and not is_written:
            self._write(judged._replace(part=replace(part, verdict="not_inspected", reason="not_recorded")))
            return
        if tell := self._askers.pop(judged.serial, None):
            tell(record)
        if judged.is_first and self._has_plc:
            self.handshake.show(part)
            self._effects.add(SavePlcCounters(self.handshake.counters))
            if part.part_id is not None and part.trigger_number is None:
                self._alarms.part_id("name", id_problem(part.part_id))
        if judged.is_last:
            self._await_sync(record.id, _Unsynced(judged.frames))
            self._effects.add(StoreRecord(record))
            self._alarms.judged(part, self.parts.cameras)
            if record.challenge is None:
                self.quality.part_judged(record)

    def take_left_over(self, records: Iterable[tuple[Part, Images]]) -> None:
        """What was written before this start, oldest first. A crash may have kept it from the databases."""
        found = list(records)
        self.quality.take_left_over(record for record, _ in found)
        self.recall([record for record, _ in found])
        newest = {(camera, image.path): image for _, images in found for camera, image in images}
        for record, images in found:
            current = [(camera, image) for camera, image in images if newest[camera, image.path] is image]
            for camera, image in current:
                self._equipment.journal.expect(camera, image)
            self._await_sync(record.id, _Unsynced(left_over=current))
            self._effects.add(StoreRecord(record, is_left_over=True))

    def recall(self, records: Sequence[Part]) -> None:
        """The last records before this start, oldest first. A restart must not mix two attempts at a part."""
        for part_id, record in {each.part_id: each for each in records}.items():
            lacking = [camera for camera, frame in record.frames.items() if frame.seq is None]
            for camera in lacking if part_id else ():
                age_s = self._effects.unix_s - datetime.fromisoformat(record.ts).timestamp()
                self.parts.recall(part_id or "", camera, age_s, self._effects.now_s)

    def records_synced(self, ids: Iterable[str]) -> None:
        journal = self._equipment.journal
        for frames, left_over in (self._unsynced.pop(each, _Unsynced()) for each in ids):
            journal.store_left_over(left_over)
            for frame in frames:
                frame.open_records -= 1
                journal.store_if_on_record(frame)

    def _act_on(self, news: Iterable[News]) -> None:
        for each in news:
            if isinstance(each, ReleaseFrame):
                each.frame.is_picked = each.frame.camera in self.parts.plan.windows_s
                self.released.append(each)
            elif isinstance(each, FireCamera):
                self._equipment.cameras.links[each.camera].fire(each.trigger_s)
            elif isinstance(each, Judged):
                self._write(each)
            elif isinstance(each, Doubt):
                self._doubt(each)
            else:
                self.handshake.part_began()
        # One timer serves all parts. It is left to run when its part closes, which is cheaper.
        if (due_s := self.parts.next_due_s) is not None and (self._timer_s is None or due_s < self._timer_s):
            self._timer_s = due_s
            self._effects.call_at(due_s, self._expire)

    def _doubt(self, doubt: Doubt) -> None:
        """It must follow the records that are still being written, so it waits for the next turn."""
        effects, run_id = self._effects, self._equipment.run.run_id
        effects.call_later(0, lambda: effects.add(MarkInDoubt(doubt, run_id, effects.unix_s)))

    def _expire(self) -> None:
        if self._timer_s is not None and self._timer_s <= self._effects.now_s:
            self._timer_s = None
            self._act_on(self.parts.expire(self._effects.now_s))

    def _write(self, judged: Judged) -> None:
        if judged.part.tag.challenge is not None:
            if not judged.is_last:  # Its label may yet come from another camera.
                return
            judged = judged._replace(is_first=True)
        judged = judged._replace(part=(part := self.quality.judge(judged.part)))
        if judged.serial not in self._begun:
            self._begun[judged.serial] = next(self._numbers), self._effects.unix_s
        number, unix_s = self._begun.pop(judged.serial) if judged.is_last else self._begun[judged.serial]
        frames = [view.frame for view in part.views.values() if view.frame is not None]
        pictures = self._pictures.keep_for_part(frames, "pass" if part.verdict == "pass" else "fail")
        # An image that a stop or a crash keeps from the model is inspected after the next start.
        images = [
            (frame.camera, frame.image)
            for frame in judged.frames
            if frame.image and frame.outcome is not None and not is_cut_off(frame)
        ]
        self._writing.append((judged, record := part_message(part, number, unix_s, pictures)))
        self._effects.add(WriteRecord(record, images))
        self.quality.challenge_judged(record)

    def _await_sync(self, record_id: str, waiting: _Unsynced) -> None:
        self._unsynced[record_id] = waiting
        if len(self._unsynced) > _MOST_UNSYNCED:  # The record is lost, so its images stay where they are.
            del self._unsynced[next(iter(self._unsynced))]

    def _is_wired(self, name: str) -> bool:
        camera = self._equipment.cameras.links.get(name)
        return camera is not None and camera.triggered

    def _refusal(self) -> PartReason | None:
        """Why a part that began now would not be inspected."""
        if self._products.is_changing:
            return "changeover"
        if self.holds_up == "not_recorded":
            return "not_recorded"
        return (
            None
            if all(is_ready(self._equipment, name) for name in self.parts.plan.windows_s)
            else "not_ready"
        )

    def _trigger(
        self,
        at_s: float,
        number: int | None,
        part_id: str | None,
        late_s: float = 0.0,
        refusal: PartReason | None = None,
    ) -> PartReason | None:
        refusal = self._refusal() or refusal or ("not_ready" if self.quality.refuses(part_id) else None)
        now_s = self._effects.now_s
        wired = {name: self._is_wired(name) for name in self.parts.plan.windows_s}
        self._act_on(
            self.parts.trigger(
                at_s, now_s, wired, number=number, part_id=part_id, refusal=refusal, late_s=late_s
            )
        )
        return refusal

    def _forget_plc(self) -> None:
        """It has gone, and can no longer withdraw its wish for a product."""
        self.handshake = Handshake(self.handshake.counters)
        self.quality.plc_wrote(self.handshake.quality_wishes)
        self._products.wish(0)

    def _save_pairings(self) -> None:
        for name, camera in self.parts.cameras.items():
            if isinstance(camera, WiredCamera):
                state = camera.pairing.state
                # The offsets change with every part, so they are stored only now and then.
                period = self._effects.now_s // _SAVE_OFFSETS_EVERY_S
                key = (camera.window_s, state[1:], len(state.usual_offsets_s).bit_length(), period)
                if key != self._saved_pairings.get(name):
                    self._saved_pairings[name] = key
                    document = {"version": 1, "window_s": camera.window_s, **state._asdict()}
                    self._effects.save(PAIRING_DOCUMENTS + name, document)


def _pairings_in(
    documents: Mapping[str, str], windows_s: Mapping[str, tuple[float, float]]
) -> dict[str, PairingState]:
    pairings = {}
    for name, window_s in windows_s.items():
        with suppress(ValueError, KeyError, TypeError):
            stored = json.loads(documents[PAIRING_DOCUMENTS + name])
            usual_s = tuple(map(float, stored["usual_offsets_s"]))
            state = PairingState(usual_s, stored["is_in_doubt"], stored["has_cost_parts"])
            pairings[name] = state if tuple(stored["window_s"]) == window_s else state.for_new_window()
    return pairings
