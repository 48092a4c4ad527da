"""The seeded simulator, and proof that it finds the faults that it is there to find."""

import pytest

from edgeguard.core.cameras.process import CAMERA
from edgeguard.core.line import Line
from edgeguard.core.outputs import StoreRecord
from edgeguard.core.revisions.life_cycle import REVISION
from edgeguard.core.workers.memory_budget import MemoryBudget
from edgeguard.core.workers.worker import WORKER
from proofs.simulation import faults
from proofs.simulation.disk import StoreThread
from proofs.simulation.run import Run


class ProbationPausesForAnEdit(Line):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        revisions, tick = self.revisions, self.revisions.tick
        revisions.tick = lambda now_s, *more: (
            revisions.change.tick(now_s) if revisions.change else tick(now_s, *more)
        )


class WaitsForAWorkerThatWillNotDie(Line):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        pool = self.equipment.pool
        pool.tick = lambda now_s: [each.tick(now_s) for each in list(pool.workers) if each.state != "dying"]


class ReservesNoMemory(Line):
    class Budget(MemoryBudget):
        def lacking_for(self, model, margin_bytes):
            reserved, self._reserved = self._reserved, {}
            lacking, self._reserved = super().lacking_for(model, margin_bytes), reserved
            return lacking

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.equipment.pool.budget = self.Budget(self.effects.memory)


class JudgesByTheNewestRules(Line):
    def _answer_arrived(self, worker, answer):
        for frame in worker.leases[0] if worker.leases else ():
            frame.settings = self.equipment.revision.config.cameras[frame.camera]
        super()._answer_arrived(worker, answer)


class WritesTheRecordAfterTheVerdict(StoreThread):
    def write_recent(self, record, images):
        self._machine.call_later(0.001, super().write_recent, record, images)
        return True


class DoesNotWaitForTheSync(StoreThread):
    def add(self, *entries):
        self._tell([], [each for each in entries if not isinstance(each, StoreRecord)])
        super().add(*entries)
        ids = [each.part.id for each in entries if isinstance(each, StoreRecord)]
        self._machine.call_later(0, self._tell, ids, [])


class CountsWhatIsSentAsDelivered(StoreThread):
    def _deliver(self):
        for message in self._outgoing:
            message.on_done()
        super()._deliver()


@pytest.mark.parametrize("seed", range(0, 40, 20))
def test_no_invariant_is_broken(seed):
    for each in range(seed, seed + 20):
        try:
            Run(each).play()
        except AssertionError as error:
            pytest.fail(f"{error}; replay it with: python -m proofs.simulation --first {each} --seeds 1")


def test_a_probation_does_not_run_out_while_a_crash_keeps_the_changed_camera_closed():
    (run := Run(9034)).play()
    assert run.witness.events["config_rolled_back"]


def test_a_seed_replays():
    stories = []
    for _ in range(2):
        (run := Run(3)).play()
        stories.append((list(run.story), run.witness.events, run.witness.totals))
    assert stories[0] == stories[1]


@pytest.mark.parametrize(
    ("broken", "kinds", "complaint"),
    [
        (ProbationPausesForAnEdit, [faults.bad_edit, faults.slow_loads], "blind revision was not rolled"),
        (WaitsForAWorkerThatWillNotDie, [faults.will_not_die, faults.restart_worker], "stays dying"),
        (ReservesNoMemory, [faults.short_memory, faults.sound_edit, faults.restart_worker], "claimed twice"),
        (JudgesByTheNewestRules, [faults.sound_edit], "another revision's rules"),
        (WritesTheRecordAfterTheVerdict, [faults.maintenance], "shown before it was written"),
        (DoesNotWaitForTheSync, [faults.slow_disk], "released before its record|shown has no record"),
        (CountsWhatIsSentAsDelivered, [faults.broker_away, faults.kill_service], "was not delivered"),
    ],
)
def test_it_finds_a_broken_rule(broken, kinds, complaint):
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(500):
            Run(seed, kinds, **{"line_class" if issubclass(broken, Line) else "store_class": broken}).play()


@pytest.mark.parametrize(
    ("life_cycle", "waits_for_nothing"),
    [(WORKER, {"stuck"}), (REVISION, {"switching", "good", "unguarded"}), (CAMERA, {"held", "killed"})],
)
def test_each_state_can_be_reached_and_each_that_waits_has_a_deadline(life_cycle, waits_for_nothing):
    _, *later = life_cycle.transitions
    assert {target for events in life_cycle.transitions.values() for target in events.values()} == set(later)
    assert {state for state, events in life_cycle.transitions.items() if events} - waits_for_nothing == set(
        life_cycle.deadlines
    )
