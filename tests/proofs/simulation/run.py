"""One seed: faults in any order, and then calm until the line is whole again."""

import random
from collections import deque
from itertools import count

from edgeguard.core.commands import Sender
from edgeguard.core.quality.revision_watch import LEAST_PARTS
from edgeguard.core.station.handshake import PRODUCT, TRIGGER
from edgeguard.core.status.health import judge
from edgeguard.ipc.folder_messages import ImageFile, ImageRecord
from edgeguard.messages.commands import Command
from proofs.simulation import faults
from proofs.simulation.configs import RECOVER_AFTER_S, Settings
from proofs.simulation.machine import Machine
from proofs.simulation.witness import Witness
from proofs.simulation.world import World

FAULTS_A_SEED = 100
_PITCH_S = 0.7
# The wait before a better model is tried doubles six times at most. Each of the two ladders may need it.
# A probation that watches parts may begin only after that.
BACK_WITHIN_S = 64 * RECOVER_AFTER_S + 60 + LEAST_PARTS * _PITCH_S


class Run:
    def __init__(self, seed, kinds=None, **broken):
        """`broken` gives the machine other classes for its parts, to show that a fault in one is found."""
        self.chance = chance = random.Random(seed)
        settings = Settings(
            allow=1,
            has_products=chance.random() < 0.4,
            has_samples=chance.random() < 0.3,
            parts_by=chance.choice([None, "trigger", "name"]),
        )
        self.world = World(chance, settings)
        self.usual = dict(vars(self.world))
        self.story = deque(maxlen=60)
        self.witness = Witness(self)
        self.has_waited_a_day = False
        self._kinds, self._broken, self._numbers = kinds, broken, count(1)

    @property
    def equipment(self):
        return self.machine.line.equipment

    def play(self):
        """Gives the seconds from the last fault until the best models were back."""
        self._start_service()
        self._convey()
        self._run_until(lambda: self.machine.line.revisions.state == "good", 10, "the line did not start")
        self._suffer()
        recovery_s = self._recover()
        self._run_empty()
        self.witness.check_records()
        return recovery_s

    def note(self, text):
        self.story.append((self.world.now, text))

    def harm_until(self, until_s):
        self.witness.harm_until_s = max(self.witness.harm_until_s, until_s)

    def apply(self, settings):
        self.note(settings)
        self.world.settings = settings
        self.machine.ask(self.machine.line.apply_asked, "engineer")

    def command(self, action, via="ctl", **fields):
        command = Command.model_construct(id="1", action=action, **fields)
        self.machine.ask(self.machine.line.command_arrived, command, Sender(via, "someone"))

    def wish_product(self, number):
        self.machine.send(self.machine.line.plc_wrote, PRODUCT, [number], self.world.now)

    def restart(self, *, by_power_cut):
        self.machine.kill()
        self.witness.service_killed(by_power_cut=by_power_cut)
        if by_power_cut:
            self.world.disk.recent.clear()
        self._wait(self.chance.uniform(0.1, 2))
        self.harm_until(self.world.now)
        self._start_service()

    def _start_service(self):
        self.witness.service_started()
        self.machine = Machine(self.world, self.witness, **self._broken)
        self.machine.start()

    def _suffer(self):
        """Each seed has its own few kinds of fault, so that a rare one is not drowned by the others."""
        chance = self.chance
        kinds = chance.sample(faults.PLANNED, chance.randint(2, 5))
        kinds += chance.sample(faults.HARMFUL, chance.choice([0, 1, 2, 2, 3, 5, len(faults.HARMFUL)]))
        for _ in range(FAULTS_A_SEED):
            # Most come in bursts, so that they meet each other half way.
            self._wait(chance.expovariate(1 / (2.5 if chance.random() < 0.04 else 0.04)))
            fault = chance.choice(self._kinds or kinds)
            self.note(fault.__name__)
            fault(self)
            self.witness.check()

    def _recover(self):
        world, began_s = self.world, self.world.now
        self.note("calm")
        world.heal()
        self.wish_product(0)
        self._run_until(lambda: not self.machine.requests, 60, "a request was never answered")
        # A bad edit to a camera that was unplugged anyway, or with no way back, needs an engineer.
        while not self._is_whole():
            self._wait(0.25)
            running = world.settings_by_id[self.equipment.run.config_revision]
            if not running.is_sound and world.now - began_s > 5 and not self.machine.requests:
                self.harm_until(world.now)
                self.apply(running.mended())
                began_s = world.now
            if world.now - began_s > BACK_WITHIN_S and self._has_flapped():
                self._leap(86_400)
                began_s = world.now
            assert world.now - began_s < BACK_WITHIN_S + 2, (
                f"the line did not recover: {judge(self.equipment, world.now)}"
            )
        self._check_nothing_is_left()
        return world.now - began_s

    def _has_flapped(self):
        """After four returns that did not hold, the playbook waits for a day."""
        return any(
            each.playbook._orders.ladder.better_than(1, self.world.now + BACK_WITHIN_S) is None
            for each in self.equipment.pipelines
        )

    def _leap(self, by_s):
        self.note("a day passes")
        self.has_waited_a_day = True
        self._run_empty()
        self.world.leap(by_s)
        self.harm_until(self.world.now)
        self.world.is_idle = False

    def _run_empty(self):
        line, world = self.machine.line, self.world
        world.is_idle = True

        def is_empty():
            has_open_parts = self.witness.open_parts or (line.station and line.station.parts.has_open_parts)
            is_through = not (line.accounts.flow.in_flight or has_open_parts)
            return is_through and line.is_all_on_disk and not any(world.folders.values())

        self._run_until(is_empty, 120, "the line did not run empty")
        until_s = world.now + 10
        self._run_until(lambda: world.now > until_s or len(world.disk.published) == len(world.disk.records))

    def _is_whole(self):
        line, equipment = self.machine.line, self.equipment
        if line.revisions.state != "good" or line.revisions.change or line.products.is_changing:
            return False
        is_best = not equipment.retired and all(
            each.active and each.active.rung == 0 and not each.playbook.is_replacing
            for each in equipment.pipelines
        )
        return is_best and all(each.inspecting for each in judge(equipment, self.world.now).cameras.values())

    def _check_nothing_is_left(self):
        equipment = self.equipment
        self._wait(0)
        assert self.world.open_rings == {ring.fd for ring in equipment.rings}, "a ring was left open"
        wanted = [one for each in equipment.pipelines for one in (each.active, each.workers.standby.worker)]
        alive = [each for each in equipment.pool.workers if each.state in ("warm", "active", "loading")]
        is_trying = self.machine.line.label_check.is_running
        assert is_trying or all(each in wanted for each in alive), "a worker was left behind"

    def _wait(self, for_s):
        is_over = []
        self.world.call_later(for_s, is_over.append, True)
        self._run_until(lambda: is_over)

    def _run_until(self, condition, within_s=1e6, complaint=""):
        deadline_s = self.world.now + within_s
        while not condition():
            assert self.world.now < deadline_s, complaint
            self.world.step()
            self.witness.check()

    def _convey(self):
        """Parts go on coming while the service is down."""
        world, machine = self.world, self.machine
        world.call_later(_PITCH_S, self._convey)
        if world.is_idle:
            return
        number = next(self._numbers)
        if world.settings.parts_by == "name":
            for camera, files in world.folders.items():
                path = f"{camera}/SN{number}.png"
                record = ImageRecord(1, round(world.now * 1e9), number, camera.encode())
                files[path] = ImageFile(path, record)
        elif world.settings.parts_by == "trigger" and machine.is_running:
            self.witness.open_parts[number] = (world.now, self.equipment.run.product)
            machine.send(machine.line.plc_wrote, TRIGGER, [number], world.now)
