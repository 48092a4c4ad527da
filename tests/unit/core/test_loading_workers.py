"""A worker that loads beside the line, and one that loads because of a hang, in simulated time."""

import random
import signal
from collections import Counter, deque
from pathlib import Path
from types import SimpleNamespace

import pytest

from edgeguard.config.loading import load_config
from edgeguard.core import outputs
from edgeguard.core.effects import Effects, Events, Now
from edgeguard.core.frames.flow import FrameFlow, Stamp
from edgeguard.core.frames.frame import RunIdentity
from edgeguard.core.pipeline import Pipeline
from edgeguard.core.plan import plans_for
from edgeguard.core.playbook.decisions import Replace
from edgeguard.core.playbooks import Playbooks
from edgeguard.core.workers.pool import WorkerPool
from edgeguard.core.workers.yielding import LONGEST_PAUSE_S, URGENT_WITHIN_S, Yielding
from edgeguard.ipc.camera_messages import Captured
from edgeguard.ipc.ring import Ring
from edgeguard.ipc.worker_messages import Job, JobDone, JobTooOld, LoadModel, ModelReady, TrialBegins
from edgeguard.modelspec import Found, ModelInfo
from edgeguard.pinning.enforcing import Enforcer
from edgeguard.pinning.revision import Contents, Revision
from edgeguard.types import Report

CONFIG = """
device = { id = "line1", state_dir = "/nowhere" }
cameras.top = { source = "plugin:a:b", width = 64, height = 48, fps = 30 }
models = [{ name = "model", detector = "a:b", labels = ["spot"] }]
"""
STEP_S, PERIOD_STEPS = 1 / 600, 20


class Machine(Events):
    """A process that loads leaves the one that inspects only `beside_a_load` of its speed."""

    def __init__(self, load=0.7, load_s=1.0, beside_a_load=0.3, slots=22):
        self.available_bytes = 10**10
        memory = SimpleNamespace(available_bytes=lambda: self.available_bytes, rss_bytes=lambda _: 10**8)
        super().__init__(Effects(Now(0.0), memory))
        self.job_s, self.load_s, self._beside_a_load = load / 30, load_s, beside_a_load
        self.processes, self.events, self.missed, self.inspected_s = {}, [], Counter(), []
        file = load_config(Path("/line.toml"), read=lambda _: CONFIG)
        [plan] = plans_for(
            Revision(file, None, Contents((CONFIG,), None, {})), {"top": Ring(3, slots, 64, 48)}
        )
        self._flow, self._free, self._steps = FrameFlow(), list(range(slots)), 0
        self._queue = self._flow.add_camera("top", slots, self._free.append)
        self._stamp = Stamp(RunIdentity("line1", None, "r"), file.config.cameras["top"], 0.5)
        self.pool = WorkerPool(self.effects)
        self.pipeline = Pipeline(
            plan, Playbooks({}, self.effects).new(plan), Enforcer(None), self.pool, self._flow
        )
        self.pipeline.start()
        self.run(until=lambda: self.pipeline.active)
        self.run(1)

    @property
    def active(self):
        return self.processes[self.pipeline.active.pid]

    @property
    def longest_gap_s(self):
        return max(
            after - before for before, after in zip(self.inspected_s, self.inspected_s[1:], strict=False)
        )

    def restart(self, reason="command", **keys):
        """Gives the time that the handover took."""
        old, began_s = self.pipeline.active, self.effects.now_s
        self.pipeline.carry_out(
            self.pipeline.playbook._orders.place(Replace(0, reason, "it was asked", **keys))
        )
        self.run(until=lambda: self.pipeline.active is not old)
        return self.effects.now_s - began_s

    def run(self, for_s=None, until=lambda: False):
        for _ in range(round((for_s or 60) / STEP_S)):
            if until():
                return
            self._step()
        assert for_s, "it never happened"

    def _step(self):
        self._steps += 1
        self._now = now = Now(self._steps * STEP_S)
        self._carry_out(self.timer_fired(now))
        if self._steps % PERIOD_STEPS == 0 and self.pipeline.has_had_worker:
            slot = self._free.pop() if self._free else None
            frame = self._flow.admit(self._queue, Captured(now.monotonic_s, slot), self._stamp)
            self.pipeline.backlog.add(frame, "overload" if slot is None else None)
            self.pipeline.workers.feed()
        if self._steps % 150 == 0:
            self.pool.tick(now.monotonic_s)
            self.pipeline.tick(now.monotonic_s)
        running = {pid: each for pid, each in self.processes.items() if not each.is_stopped}
        is_crowded = any(each.to_load_s > 0 for each in running.values())
        for pid, process in running.items():
            self._work(pid, process, self._beside_a_load if is_crowded else 1)
        self._carry_out(self.timer_fired(now))
        while self._flow.finished:
            if (frame := self._flow.finished.popleft()).slot is not None:
                self._flow.take_slot(frame)()
            self.missed.update([frame.outcome] * (frame.outcome != "inspected"))

    def _work(self, pid, process, speed):
        now_s = self._now.monotonic_s
        if process.to_load_s > 0:
            process.to_load_s -= STEP_S
            if process.has_trial and process.to_load_s < self.load_s / 2:
                self._on_message(pid, TrialBegins())
                process.has_trial, process.pauses = False, 0
            if process.to_load_s <= 0:
                self._on_message(pid, ModelReady(ModelInfo(("spot",), "cpu"), self.job_s * 1000, None, None))
        elif process.inbox and not isinstance(process.inbox[0], Job):
            self._on_message(pid, process.inbox.popleft())
        elif process.inbox and not process.done_s and now_s > process.inbox[0].start_by_s:
            process.inbox.popleft()
            self._on_message(pid, JobTooOld())
        elif process.inbox:
            process.done_s += STEP_S * speed
            if process.done_s >= self.job_s:
                process.inbox.popleft()
                process.done_s = 0.0
                self._on_message(pid, JobDone([Found([])], 0.0, self.job_s * 1000, 0.0, now_s))

    def _on_message(self, pid, message):
        if pid in self.processes:
            self._carry_out(self.message_arrived(self._now, pid, message))

    def on_message(self, owner, message):
        if not isinstance(message, JobDone | JobTooOld):
            owner.on_message(message)
        elif self.pipeline.workers.is_at_work(owner):
            for frame in self.pipeline.workers.answered(owner, message) * isinstance(message, JobDone):
                self._flow.finish(frame, "inspected")
                self.inspected_s.append(self.effects.now_s)

    def _carry_out(self, orders):
        for order in orders:
            process = self.processes.get(getattr(order, "child", None))
            if isinstance(order, Report):
                self.events.append(order)
            elif isinstance(order, outputs.StartChild):
                self.processes[order.child] = SimpleNamespace(
                    to_load_s=self.load_s,
                    inbox=deque(),
                    done_s=0.0,
                    is_stopped=False,
                    pauses=0,
                    has_trial=False,
                )
                self._carry_out(self.child_started(self._now, order.child, order.child))
            elif process and isinstance(order, outputs.Send) and isinstance(order.message, LoadModel):
                process.has_trial = order.message.trial_limit_ms is not None
            elif process and isinstance(order, outputs.Send):
                process.inbox.append(order.message)
            elif process and order.number == signal.SIGKILL:
                del self.processes[order.child]
                self._carry_out(self.child_exited(self._now, order.child, "was killed by SIGKILL"))
            elif process and order.number in (signal.SIGSTOP, signal.SIGCONT):
                process.is_stopped = order.number == signal.SIGSTOP
                process.pauses += process.is_stopped


@pytest.mark.parametrize("seed", range(20))
def test_a_handover_misses_no_frame_and_ends_within_five_loads(seed):
    chance = random.Random(seed)
    load_s, slots = chance.uniform(0.2, 3), chance.choice([8, 22])
    machine = Machine(chance.uniform(0.1, 0.7), load_s, chance.uniform(0.1, 0.8), slots)
    for _ in range(2):
        assert machine.restart() <= 5 * load_s
        machine.run(chance.uniform(0.1, 1))
    assert not machine.missed


def test_without_the_rule_that_line_would_miss_frames(monkeypatch):
    monkeypatch.setattr(Yielding, "follow", lambda *_: None)
    (machine := Machine(load_s=2)).restart()
    assert machine.missed["overload"] > 10


def test_a_line_that_keeps_up_beside_a_load_never_pauses_it():
    (machine := Machine(load=0.2, beside_a_load=0.5)).restart()
    assert machine.active.pauses == 0


@pytest.mark.parametrize(("load", "most_wait_s"), [(1.5, 0.1), (0.999, 2 * LONGEST_PAUSE_S)])
def test_a_line_that_cannot_catch_up_does_not_starve_its_new_worker(load, most_wait_s):
    machine = Machine(load=load)
    machine.run(2)
    assert machine.restart() <= machine.load_s + most_wait_s


def test_a_line_that_is_slow_to_catch_up_still_misses_nothing():
    (machine := Machine(load=0.95, load_s=0.3, beside_a_load=0.1)).restart()
    assert not machine.missed


@pytest.mark.parametrize("behind", [0.3, 0.7])
def test_a_line_that_has_just_fallen_behind_misses_nothing_to_a_handover(behind):
    machine = Machine(load=0.7, load_s=2)
    machine.job_s *= 2
    machine.run(until=lambda: machine.pipeline.active.pressure() > behind)
    machine.job_s /= 2
    machine.restart()
    assert not machine.missed


def test_an_urgent_restart_stops_yielding_at_its_deadline():
    slow = {"load": 0.85, "load_s": 8.0, "beside_a_load": 0.1}
    assert Machine(**slow).restart("command") > URGENT_WITHIN_S + 8
    assert URGENT_WITHIN_S < Machine(**slow).restart("memory") < URGENT_WITHIN_S + 8


def test_a_trial_is_never_paused_since_it_times_its_runs():
    (machine := Machine()).restart("recovered", trial_limit_ms=100)
    assert machine.active.pauses == 0


def test_a_hang_costs_a_load_and_under_a_second_and_a_second_one_only_its_back_off_more():
    machine = Machine(load=0.3, load_s=0.6)
    for nth in (1, 2):
        machine.active.is_stopped, began = True, len(machine.inspected_s)
        for _ in range(12):
            machine.run(0.25)
            machine.pipeline.carry_out(machine.pipeline.playbook._orders.due(machine.effects.now_s))
        assert len(machine.inspected_s) > began + 30
        assert [each.data["reason"] for each in machine.events if each.kind == "worker_restarted"] == [
            "hang"
        ] * nth
        assert machine.longest_gap_s < machine.load_s + (0.5 if nth == 1 else 0.5 + 0.5 + 0.25)


def test_the_handover_is_called_off_if_the_worker_answers():
    machine = Machine(load=0.3)
    slow = machine.active
    slow.is_stopped = True
    machine.run(0.8)
    assert len(machine.processes) == 2
    slow.is_stopped = False
    machine.run(2)
    assert list(machine.processes.values()) == [slow]
    assert not [each for each in machine.events if each.kind == "worker_restarted"]


def test_without_memory_for_two_a_silent_worker_has_until_the_timeout():
    machine = Machine(load=0.3)
    machine.available_bytes, hung = 10**8, machine.pipeline.active
    machine.active.is_stopped = True
    machine.run(14)
    assert machine.pipeline.active is hung and len(machine.processes) == 1
    machine.run(4)
    assert machine.pipeline.active not in (None, hung)


def test_a_new_worker_that_hangs_on_the_same_cause_is_replaced_at_the_timeout():
    machine = Machine(load=0.3)
    machine.active.is_stopped = True
    machine.run(0.5)
    for process in machine.processes.values():
        process.is_stopped = True
    machine.run(17)
    assert machine.effects.now_s - machine.inspected_s[-1] < 0.1
