"""Keeps books of its own, and holds the line to its promises."""

from collections import Counter, defaultdict, deque
from functools import cache

from edgeguard.core.frames.frame import Inspection
from edgeguard.core.station.handshake import TAKEN, VERDICT_NUMBERS
from edgeguard.core.station.part_ids import read_id
from edgeguard.core.workers.worker import GONE_WITHIN_S, MEMORY_WITHIN_S
from proofs.simulation.configs import BLIND_FOR_S, DEADLINE_S, LOAD_TIMEOUT_S, TIMEOUT_S, revision_of
from proofs.simulation.machine import TICK_S

# A frame may suffer from harm for this long afterwards: a slow load, then its back-off.
_HARM_LINGERS_S = 20.0
_LONGEST_IN_STATE_S = {
    "waiting": 2 * MEMORY_WITHIN_S,
    "loading": LOAD_TIMEOUT_S,
    "late": TIMEOUT_S,
    "draining": 3 * TIMEOUT_S,
    "dying": GONE_WITHIN_S,
}
# Time to close and open the camera, with a slow model still finishing its frames.
_BLIND_MARGIN_S = 1.5


class Witness:
    def __init__(self, run):
        self._run, self._world = run, run.world
        self.events, self.totals = Counter(), Counter()
        self.harm_until_s = float("-inf")
        self._inspected = Counter()  # by revision
        # The records whose verdicts the PLC has read.
        self._shown = {}
        self.service_started()

    def service_started(self):
        self.open_parts = {}  # by trigger number: when it began, and under which product
        self._exposed, self._results = defaultdict(deque), Counter()  # by camera
        # By what the PLC knows a part by: its records, each with whether it could be written.
        self._judged = defaultdict(list)
        self._result_number, self._blind, self._had_worker = None, (None, 0.0), {}

    def service_killed(self, *, by_power_cut):
        """A power cut may cost the last moment's records, and a full disk those of rejects."""
        disk = self._world.disk
        refused = {each.id for tries in self._judged.values() for each, is_written in tries if not is_written}
        for name in list(self._shown) if by_power_cut else refused & self._shown.keys():
            if name not in disk.records:
                del self._shown[name]

    def report(self, report):
        self.events[report.kind] += 1
        self._run.note(report.message)
        if report.kind == "probation_passed":
            settings = self._world.settings_by_id[report.data["revision"]]
            assert settings.source == "sound", "a revision with a mistyped camera passed"

    def exposed(self, order, number):
        self._exposed[order.request.name].append((number, order.ring.width))

    def result(self, frame):
        assert frame.seq == self._results[frame.camera], "a result was repeated, lost or out of order"
        self._results[frame.camera] += 1
        self.totals["frames"] += 1
        number, width = self._exposed[frame.camera].popleft()
        settings = self._world.settings_by_id[frame.run.config_revision]
        if isinstance(frame.outcome, Inspection):
            assert frame.outcome.found.rows[0][0] == number, "a frame got another frame's answer"
            assert frame.camera != "top" or width == settings.width, "a frame has another revision's size"
            self._check_verdict(frame, settings)
        elif not settings.is_sound:
            self.harm_until_s = max(self.harm_until_s, self._world.now)
        elif frame.outcome not in ("changeover", "between_parts"):
            assert frame.at_s < self.harm_until_s + _HARM_LINGERS_S, (
                f"a planned change cost a frame: {frame.outcome}"
            )

    def judged(self, record, is_written):
        self._judged[record.trigger_number or record.part_id].append((record, is_written))
        if record.trigger_number in self.open_parts:
            began_s, product = self.open_parts.pop(record.trigger_number)
            assert self._world.now <= began_s + DEADLINE_S + 1e-6, "a part's verdict was late"
            assert record.verdict != "pass" or record.product == product, "it passed as another product"
        if record.verdict == "pass":
            frames = record.frames.values()
            assert len(frames) == 2 and all(each.result == "clear" for each in frames)
            assert all(each.model.startswith(record.product or "a") for each in frames), (
                "another product's model passed it"
            )

    def deleted(self, camera, image):
        self.totals["images"] += 1
        records = reversed(self._world.disk.records.values())
        assert any(image.path.endswith(f"/{each.part_id}.png") for each in records), (
            f"an image of {camera} was released before its record was on the disk"
        )

    def check(self):
        """After every step."""
        machine, now_s = self._run.machine, self._world.now
        if not machine.is_running:
            return
        equipment = machine.line.equipment
        for worker in equipment.pool.workers:
            longest_s = _LONGEST_IN_STATE_S.get(worker.state)
            assert not longest_s or now_s - worker.since_s < longest_s + 2 * TICK_S, (
                f"a worker stays {worker.state}"
            )
        for pipeline in equipment.pipelines:
            order = pipeline.playbook._orders.pending
            if pipeline.active is None and self._had_worker.get(pipeline) and order and order.is_optional:
                assert pipeline.last_failure is not None, "an optional order stopped the healthy worker"
        self._had_worker = {each: each.active for each in equipment.pipelines}
        if (
            station := machine.line.station
        ) and station.handshake.counters.result_number != self._result_number:
            self._result_number = station.handshake.counters.result_number
            self._read_as_the_plc(machine)

    def check_revisions(self):
        """After every tick."""
        line, now_s = self._run.machine.line, self._world.now
        equipment, revisions, ledger = line.equipment, line.revisions, line.accounts.ledger
        for name, waiting in self._exposed.items():
            counted = ledger.inspected[name] + ledger.missed[name] + ledger.between_parts[name]
            assert (counted, line.accounts.in_flight(name)) == (self._results[name], len(waiting)), (
                "the ledger is off"
            )
        name = equipment.run.config_revision
        assert revisions.state != "good" or self._inspected[name], "a revision that never inspected is good"
        assert all(now_s <= began_s + DEADLINE_S + 1e-6 for began_s, _ in self.open_parts.values()), (
            "a part has no verdict"
        )
        is_blind = (
            revisions.state == "probation"
            and "top" not in revisions._before.lost
            and all(each.active for each in equipment.pipelines)
            and not any(each.is_hung for each in self._world.cameras)  # A camera has deadlines of its own.
            and "typo" in equipment.cameras.links["top"].config.source
            and self._world.settings_by_id[name].source == "typo"
        )
        if not is_blind or equipment.cameras.pause.reason(now_s) or self._blind[0] is not equipment.run:
            self._blind = (equipment.run, now_s)
        assert now_s - self._blind[1] < BLIND_FOR_S + _BLIND_MARGIN_S, "a blind revision was not rolled back"

    def check_records(self):
        """Once the line has run empty."""
        disk = self._world.disk
        for name, verdict in self._shown.items():
            assert name in disk.records, "a verdict that was shown has no record"
            assert disk.records[name].verdict == verdict, "the record has another verdict than was shown"
        assert disk.published == disk.records.keys(), "a stored record was not delivered"
        self.totals.update(shown=len(self._shown), records=len(disk.records))

    def _read_as_the_plc(self, machine):
        while (registers := machine.line.station.registers(0))[4]:
            tries = self._judged[registers[7] or read_id(registers[10:26], "high_first").part_id]
            same = [each for each in tries if VERDICT_NUMBERS[each[0].verdict] == registers[5]]
            assert same, "a verdict that was shown has no record"
            record, is_written = same[-1]
            if record.verdict == "pass" or is_written:
                assert record.id in self._world.disk.recent, "a verdict was shown before it was written"
            self._shown[record.id] = record.verdict
            self.totals["passes"] += record.verdict == "pass"
            machine.send(machine.line.plc_wrote, TAKEN, [registers[4]], self._world.now)

    def _check_verdict(self, frame, settings):
        self._inspected[frame.run.config_revision] += 1
        models = _models_for(settings, frame.run.product, frame.camera)
        assert frame.outcome.model in models, "a frame was inspected by another revision's or camera's model"
        assert (frame.outcome.verdict.result == "clear") == bool(settings.allow), (
            "another revision's rules judged a frame"
        )


@cache
def _models_for(settings, product, camera):
    revision = revision_of(settings)
    config = revision.for_product(product).config if settings.has_products else revision.config
    return [config.models[place].name for place in config.ladder_of(camera).models]
