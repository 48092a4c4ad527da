"""The line: one method for each event, which gives the outputs. A frame's whole way is here. Pure."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from edgeguard.core.cameras.camera import Camera
from edgeguard.core.cameras.journal import is_cut_off
from edgeguard.core.cameras.references import References
from edgeguard.core.commands import Commands, Sender
from edgeguard.core.effects import Effects, Events, Owner, event
from edgeguard.core.equipment import Equipment
from edgeguard.core.frames.frame import Frame, Inspection, RunIdentity
from edgeguard.core.observing import observation
from edgeguard.core.operator_state import OperatorState
from edgeguard.core.outputs import Images, KeepModels, PublishResult, Reply, StoreRecord
from edgeguard.core.pictures import Pictures
from edgeguard.core.playbook.observation import Observation
from edgeguard.core.playbooks import Playbooks
from edgeguard.core.products import Products
from edgeguard.core.revisions.change import Edit
from edgeguard.core.revisions.controller import Revisions
from edgeguard.core.revisions.escape_rates import EscapeRates
from edgeguard.core.revisions.label_check import LabelCheck
from edgeguard.core.revisions.shadow import Shadow
from edgeguard.core.rules import judge
from edgeguard.core.status import health
from edgeguard.core.workers.worker import Worker
from edgeguard.ipc.camera_messages import Captured, NotFired
from edgeguard.ipc.folder_messages import ImageFile
from edgeguard.ipc.worker_messages import JobDone, JobTooOld
from edgeguard.messages.commands import Command
from edgeguard.pinning.choosing import Choice
from edgeguard.pinning.lock import device_runtime
from edgeguard.readings import Reading
from edgeguard.types import MissReason

if TYPE_CHECKING:
    from edgeguard.core.quality.control import FromRecords
    from edgeguard.core.station.station import Station
    from edgeguard.messages.parts import Part


class Saved(NamedTuple):
    """What earlier runs have left."""

    # The JSON of each document, by its name.
    documents: Mapping[str, str] = {}
    plc_counters: tuple[int, int, int] = (0, 0, 0)
    reference_copies: Mapping[str, str] = {}


class Line(Events):
    def __init__(self, effects: Effects, choice: Choice, run: RunIdentity, saved: Saved) -> None:
        super().__init__(effects)
        self._choice, self._saved = choice, saved
        references = References([saved.documents, saved.reference_copies], choice.history, effects.save)
        playbooks = Playbooks(saved.documents, effects)
        self.equipment = equipment = Equipment(choice.revision, run, effects, playbooks, references)
        self.accounts = equipment.accounts
        self.pictures, self.label_check = Pictures(equipment), LabelCheck(equipment)
        self.shadow = Shadow(equipment, self.pictures, saved.documents)
        self.revisions = Revisions(equipment, choice, self.shadow, self._switched)
        self.products = Products(equipment, self.revisions, self._has_open_parts)
        self.station: Station | None = None
        # It outlasts an edit that takes the station away, since records may still be on their way.
        self._recording: Station | None = None
        self._escape_rates = EscapeRates(equipment)
        self._operator_state = OperatorState(saved.documents, equipment)
        self._commands = Commands(equipment, self.revisions, self.products, self.pictures, self._save_learned)
        # What each pipeline's playbook was last shown.
        self.observations: list[Observation] = []
        self._health: health.Health | None = None
        self._is_stopping = False

    # A frame's way

    def on_message(self, owner: Owner, message: object) -> None:
        if isinstance(message, Captured) and isinstance(owner, Camera):
            self._frame_arrived(owner, message)
        elif isinstance(message, JobDone | JobTooOld) and isinstance(owner, Worker):
            self._answer_arrived(owner, message)
        elif isinstance(message, NotFired) and isinstance(owner, Camera) and self.station is not None:
            self.station.not_fired(owner.name, message.trigger_s)
        else:
            owner.on_message(message)

    def _frame_arrived(self, camera: Camera, captured: Captured) -> None:
        """It gets its number, and the product and revision that run."""
        cameras, accounts = self.equipment.cameras, self.accounts
        camera.saw_frame(captured)
        accounts.meters[camera.name].frame_came(captured.captured_s, captured.decode_ms)
        frame = accounts.flow.admit(camera.queue, captured, cameras.routes[camera.name].stamp)
        camera.numbered(frame)
        is_from_before = captured.arrived_s is not None and captured.arrived_s < cameras.product_since_s
        if cameras.is_changing_product or is_from_before:
            frame.fault = "changeover"
        if frame.image is not None:
            self.equipment.journal.expect(camera.name, frame.image)
        if self.station is None:
            self._release(frame, None)
        else:
            self.station.admit(frame)  # It is released when it is known whose frame it is.

    def _release(self, frame: Frame, refusal: MissReason | None) -> None:
        """It waits for its turn with the model, unless there is a reason why it cannot be inspected."""
        if frame.outcome is not None:
            return
        route = self.equipment.cameras.routes[frame.camera]
        # It may have waited for a trigger while the revision changed. It names the one that judges it.
        if frame.run is not None and frame.run.product != route.stamp.run.product:
            refusal = refusal or "changeover"
        else:
            frame.run, frame.settings = route.stamp.run, route.stamp.camera
        route.pipeline.backlog.add(frame, refusal or frame.fault)
        route.pipeline.workers.feed()

    def _answer_arrived(self, worker: Worker, answer: JobDone | JobTooOld) -> None:
        """The model's findings and the camera's rules give the frame's outcome."""
        pipelines = (*self.equipment.pipelines, *self.equipment.retired)
        if (pipeline := next((each for each in pipelines if each.workers.is_at_work(worker)), None)) is None:
            self.shadow.answered(worker, answer)
            return
        frames, flow = pipeline.workers.answered(worker, answer), self.accounts.flow
        if not frames or not isinstance(answer, JobDone):
            return
        latency_ms, labels = (
            answer.preprocess_ms + answer.infer_ms + answer.postprocess_ms,
            worker.info.labels,
        )
        for frame, found in zip(frames, answer.found, strict=True):
            if pipeline.playbook.is_barred(worker.rung):  # It runs only until another model has loaded.
                flow.finish(frame, "no_worker")
            elif frame.outcome is None and frame.settings is not None:
                verdict = judge(found, labels, frame.settings)
                inspection = Inspection(worker.name, labels, found, verdict, latency_ms, worker.rung > 0)
                flow.finish(frame, inspection)
                self.accounts.time(frame, inspection, answer, self.effects.now_s)
                pipeline.time(worker, latency_ms)

    def _finished(self, frame: Frame) -> None:
        """It has its outcome. Its picture may be kept, and then its slot is free again."""
        frame.finished_s, frame.finished_unix_s = self.effects.now_s, self.effects.unix_s
        if (camera := self.equipment.cameras.links.get(frame.camera)) is not None:
            camera.saw_outcome(frame)
        self.shadow.offer(frame)
        if frame.slot is not None:
            self.pictures.offer(frame)
        if frame.slot is not None:
            self.accounts.flow.take_slot(frame)()
        if frame.image is not None:
            self.equipment.journal.finished(frame)

    def _publish(self, frame: Frame) -> None:
        """Those before it are through. The PLC is waiting, so its part comes first."""
        if self.station is not None:
            self.station.finish(frame)
        if not is_cut_off(frame):
            if self.accounts.record(frame, self.effects.now_s):
                self.effects.changed()
            self.effects.add(PublishResult(frame))

    def conclude(self) -> None:
        effects, flow, has_changed = self.effects, self.accounts.flow, False
        while True:
            if flow.finished:
                self._finished(flow.finished.popleft())
            elif self._recording is not None and self._recording.released:
                self._release(*self._recording.released.popleft())
            elif frame := flow.take_result():
                self._publish(frame)
            elif effects.reports:
                self.revisions.on_report(report := effects.reports.popleft())
                if self.station is not None:
                    self.station.on_report(report)
            elif effects.has_changed:
                effects.has_changed, has_changed = False, True
                self._move_on()
            else:
                break
        if has_changed:
            effects.add("status_changed")

    # Time

    @event
    def start(self) -> None:
        cameras, since_unix_s = self.equipment.cameras, self._choice.history.product_since_unix_s
        self._operator_state.start()
        if since_unix_s is not None:
            cameras.product_since_s = min(since_unix_s - self.effects.unix_offset_s, self.effects.now_s)
        self.equipment.start(self._operator_state.holds)
        self.revisions.start()
        self.products.start(self._choice.history)

    @event
    def tick(self, readings: Sequence[Reading], week_s: float | None) -> None:
        """Four times a second, with a reading for each pipeline."""
        equipment, now_s, change = self.equipment, self.effects.now_s, self.revisions.change
        pipelines = equipment.pipelines
        equipment.tick(now_s)
        if equipment.pipelines is not pipelines:  # A revision took over, so the readings are stale.
            return
        self.label_check.tick(now_s, may_run=change is None and not self.products.is_changing)
        self._escape_rates.tick(may_run=change is None and not self.label_check.is_running)
        is_trying = self.label_check.is_running or self._escape_rates.is_measuring
        is_disturbed = is_trying or (change is not None and change.state != "reading")
        self.observations = seen = [
            observation(equipment, pipeline, reading, week_s, is_disturbed=is_disturbed)
            for pipeline, reading in zip(pipelines, readings, strict=True)
        ]
        for pipeline, shown in zip(pipelines, seen, strict=True):
            pipeline.carry_out(pipeline.playbook.observe(shown))
        pipelines[0].carry_out(equipment.enforcer.runtime_seen(device_runtime(readings[0])))
        self.conclude()
        before, self._health = self._health, health.judge(equipment, now_s)
        if self._health != before:
            self.effects.changed()
        if equipment.pipelines is pipelines:
            self.revisions.tick(
                now_s, self._health, [() if each.overlap else each.latencies_ms for each in seen]
            )
        self.shadow.tick(now_s)
        self.pictures.tick(now_s, has_shadow=self.shadow.revision is not None)
        self._operator_state.tick()
        if self.station is not None:
            self.station.tick()
        self._move_on()

    @event
    def look(self) -> None:
        """Nothing has happened but that time has passed. Call it before reading the line's state."""

    @event
    def checkpoint(self) -> None:
        self.accounts.ledger.checkpoint(list(filter(self.accounts.in_flight, self.accounts.flow.queues)))

    @event
    def save(self) -> None:
        self._save_learned()

    @event
    def wind_down(self) -> None:
        """Nothing more is started. The active workers go on with the frames that are left."""
        self._is_stopping = True
        self.revisions.stop()
        self.label_check.cancel()
        self.equipment.wind_down()

    @event
    def abandon_frames(self) -> None:
        self.accounts.flow.abandon(self.accounts.flow.queues.values())

    @event
    def close_parts(self) -> None:
        if self.station is not None:
            self.station.stop()

    @event
    def close(self) -> None:
        for camera in self.equipment.cameras.links.values():
            camera.went_blind("service_down")
        self.equipment.journal.mark_published(until_s=self.effects.now_s)
        self.accounts.ledger.close()
        self._save_learned()

    # People and the PLC

    @event
    def command_arrived(self, request: int, command: Command, sender: Sender) -> None:
        self._commands.carry_out(command, sender, self.station, self._reply_to(request))
        self.effects.changed()

    @event
    def apply_asked(self, request: int, who: str, asked: Edit = Edit()) -> None:  # noqa: B008 - It is immutable.
        self.revisions.apply(who, self._reply_to(request), asked)

    @event
    def picture_asked(self, request: int, path: Path) -> None:
        self.pictures.stored(path, self._reply_to(request))

    @event
    def thumbnails_asked(self, request: int, camera: str, for_s: float) -> None:
        """`pin` makes a reference from live frames in this way, while the service has the camera."""
        self._reply_to(request)(self.equipment.cameras.links[camera].picture_check.collect(for_s))

    @event
    def plc_wrote(
        self,
        address: int,
        values: Sequence[int],
        at_s: float,
        connection: int = 0,
        late_s: float | None = 0.0,
    ) -> None:
        if self.station is not None:
            self.station.plc_wrote(address, values, at_s, connection, late_s)

    # The disk

    @event
    def record_written(self, is_written: bool) -> None:
        if self._recording is not None:
            self._recording.record_written(is_written)
        for output in list(self.effects.outputs):
            if isinstance(output, StoreRecord):
                self.shadow.part_judged(output.part)

    @event
    def records_synced(self, ids: Iterable[str]) -> None:
        if self._recording is not None:
            self._recording.records_synced(ids)

    @event
    def records_found(self, left_over: Iterable[tuple["Part", Images]]) -> None:
        if self.station is not None:
            self.station.take_left_over(left_over)

    @event
    def records_recalled(self, latest: Sequence["Part"]) -> None:
        if self.station is not None:
            self.station.recall(latest)

    @event
    def records_read(self, news: "FromRecords") -> None:
        if self.station is not None:
            self.station.quality.records_read(news)

    @event
    def recording_changed(self, can_record: bool) -> None:
        if self._recording is not None:
            self._recording.parts.can_record = can_record
            self.effects.changed()

    @event
    def image_synced(self, camera: str, image: ImageFile) -> None:
        self.equipment.journal.synced(camera, image)

    @event
    def journal_changed(self, trouble: str | None) -> None:
        self.equipment.journal.set_trouble(trouble)

    @event
    def state_lost(self) -> None:
        self.effects.add("save_history")
        self.equipment.references.store_again()
        self._keep_models()

    @event
    def files_hashed(self, hashes: Mapping[str, str]) -> None:
        self.equipment.hold_files_to_pins(hashes)

    @event
    def files_hang(self, is_hanging: bool) -> None:
        self.equipment.pool.files_hang = is_hanging

    # What follows from the events

    @property
    def has_started(self) -> bool:
        """It inspects, or has tried every model."""
        return self.equipment.opened_s is not None or self._is_exhausted_at_start()

    @property
    def has_no_usable_model(self) -> bool:
        """No model has loaded since the start, and there is no other revision or product left to try."""
        is_last_chance = not self.revisions.is_changing and len(self.equipment.revision.file.products) < 2
        is_measured = not any(each.awaits_escape_rates for each in self.equipment.pipelines)
        return is_last_chance and is_measured and self._is_exhausted_at_start()

    @property
    def is_all_on_disk(self) -> bool:
        return self.equipment.journal.is_all_recorded and (
            self._recording is None or self._recording.is_all_synced
        )

    def _move_on(self) -> None:
        """After anything has changed. What this begins would otherwise wait for the next tick."""
        if self._is_stopping:
            return
        self.equipment.open_and_close()
        if self._is_exhausted_at_start():
            self.revisions.no_model_loads()
        self.products.tick()
        if self.has_started:
            self.revisions.apply_files_once()

    def _switched(self) -> None:
        """Another revision or product runs."""
        self._follow_station()
        self._escape_rates.follow()
        self._keep_models()
        self.effects.add("switched")

    def _follow_station(self) -> None:
        if self.equipment.revision.config.station is not None:
            # Only a line with parts pays for these.
            from edgeguard.core.quality.control import Quality
            from edgeguard.core.station.handshake import PlcCounters
            from edgeguard.core.station.station import Station

            documents, counters = self._saved.documents, PlcCounters(*self._saved.plc_counters)
            self.station = self._recording = self._recording or Station(
                self.equipment,
                self.products,
                self.pictures,
                documents,
                counters,
                Quality(self.equipment, self.revisions, self.pictures, documents),
            )
            self.station.configure()
        elif self.station is not None:
            self.station.remove()
            self.station = None

    def _keep_models(self) -> None:
        def kept(copies: Mapping[str, Path]) -> None:
            self.equipment.pool.kept_models = copies

        self.effects.begin(KeepModels(self.equipment.revision), kept)

    def _save_learned(self) -> None:
        self.equipment.playbooks.save(each.playbook for each in self.equipment.pipelines)
        self._operator_state.save_changes()

    def _reply_to(self, request: int) -> Callable[[object], None]:
        return lambda result: self.effects.add(Reply(request, result))

    def _has_open_parts(self) -> bool:
        return self.station is not None and self.station.parts.has_open_parts

    def _is_exhausted_at_start(self) -> bool:
        pipelines = self.equipment.pipelines
        return self.equipment.opened_s is None and all(each.playbook.is_exhausted for each in pipelines)
