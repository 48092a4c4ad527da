"""Stand-ins for the worker and capture processes. They keep to the real ones' messages."""

import signal
from collections import deque

from edgeguard.ipc import camera_messages as cameras
from edgeguard.ipc import folder_messages as folders
from edgeguard.ipc.parent import Heartbeat
from edgeguard.ipc.worker_messages import Job, JobDone, JobTooOld, LoadModel, ModelFault, ModelReady
from edgeguard.modelspec import Found, ModelInfo
from proofs.simulation.configs import FPS, MARGIN_BYTES

FOOTPRINT_BYTES = 100_000_000
_JOB_S = 0.02


class _Process:
    def __init__(self, machine, number, kin):
        self._machine, self._world, self._number, self._kin = machine, machine.world, number, kin
        self.pid, self.dies_after_s = next(self._world.numbers), 0.005
        self.is_hung = self.is_killed = self.has_exited = self.is_paused = False
        kin.append(self)

    def on_signal(self, number):
        if number in (signal.SIGSTOP, signal.SIGCONT):
            self.is_paused = number == signal.SIGSTOP
        if number == signal.SIGKILL and not self.is_killed:
            self.is_killed = self.is_hung = True
            self._machine.call_later(self.dies_after_s, self.exit)

    def exit(self):
        if not self.has_exited:
            self.has_exited = self.is_hung = True
            self._kin.remove(self)
            del self._machine.children[self._number]
            self._machine.send(self._machine.line.child_exited, self._number, "was killed by SIGKILL")

    def _tell(self, message):
        if not self.has_exited:
            self._machine.send(self._machine.line.message_arrived, self._number, message)


class WorkerProcess(_Process):
    def __init__(self, machine, number):
        super().__init__(machine, number, machine.world.workers)
        self.order, self.is_loaded = None, False
        self._jobs, self._is_busy = deque(), False

    @property
    def _job_s(self):
        return self._world.heavy_job_s if "heavy" in self.order.spec.name else _JOB_S

    def on_message(self, message):
        if isinstance(message, LoadModel):
            self._load(message)
        elif isinstance(message, Job | Heartbeat):
            assert not self.is_paused, "a worker that has loaded is still paused"
            self._jobs.append(message)
            self.work()

    def work(self):
        later = self._machine.call_later
        while self._jobs and not self._is_busy and not self.is_hung:
            job = self._jobs.popleft()
            if isinstance(job, Heartbeat):
                later(0.001, self._tell, job)
            elif "crashing" in self.order.spec.name:
                later(0.001, self.exit)
                return
            elif self._world.now + 0.002 > job.start_by_s:
                later(0.001, self._tell, JobTooOld())
            else:
                self._is_busy = True
                later(self._job_s, self._done, job, self._job_s)

    def _load(self, order):
        world = self._world
        if order.paced and world.has_learned_footprint:
            loading = sum(bool(each.order) and not (each.is_loaded or each.is_killed) for each in self._kin)
            spare_bytes = world.available_bytes() - FOOTPRINT_BYTES * loading
            assert spare_bytes >= FOOTPRINT_BYTES + MARGIN_BYTES, "the same free memory was claimed twice"
        self.order = order
        self._machine.call_later(world.chance.uniform(0.1, 0.4) + world.extra_load_s, self._loaded)

    def _loaded(self):
        spec = self.order.spec
        if self.is_hung:
            return
        if self.is_paused:
            self._machine.call_later(0.05, self._loaded)
            return
        if "broken" in spec.name or self._world.loads_fail:
            self._tell(ModelFault("the stand-in is broken", "detector"))
            self.exit()
            return
        self.is_loaded = True
        p95_ms = self.order.trial_limit_ms and self._job_s * 1000
        self._tell(ModelReady(ModelInfo(spec.labels, "cpu"), _JOB_S * 1000, p95_ms, None))

    def _done(self, job, took_s):
        self._is_busy = False
        if self.is_hung:
            self._jobs.appendleft(job)
            return
        assert {fd for fd, *_ in job.frames} <= {ring.fd for ring in self.order.rings}, "a ring is not mapped"
        # The box says which picture was in the slot.
        found = [Found([(self._world.pixels[fd, slot], 0, 1, 1, 0.9, 0)]) for fd, slot, *_ in job.frames]
        self._tell(JobDone(found, 0.0, took_s * 1000, 0.0, self._world.now))
        self.work()


class CameraProcess(_Process):
    """A camera that runs freely, or a watched folder whose images are deleted when they are done."""

    def __init__(self, machine, number):
        super().__init__(machine, number, machine.world.cameras)
        self.order, self.rss_bytes = None, FOOTPRINT_BYTES
        self._free, self._is_open = [], False
        # The images that it need not give. None until the journal has answered.
        self._given = None

    @property
    def _files(self):
        return self._world.folders[self.order.request.name]

    @property
    def _is_folder(self):
        return self.order.request.source.startswith("/")

    def on_signal(self, number):
        if number == signal.SIGTERM and not self.is_hung:
            self._machine.call_later(self._world.chance.uniform(0.01, 0.4), self.exit)
        super().on_signal(number)

    def on_message(self, message):
        if self.is_hung:
            return
        if isinstance(message, cameras.FreeSlot):
            assert message.slot not in self._free, "a slot was freed twice"
            self._free.append(message.slot)
        elif isinstance(message, cameras.OpenCamera):
            self.order, self._free = message, list(message.free_slots)
            self._machine.call_later(self._world.chance.uniform(0.05, 0.3), self._read)
        elif isinstance(message, folders.JournalPage):
            for image in message.pickled.intersection(self._files.values()):
                self._delete(image)
        elif isinstance(message, folders.JournalEnd):
            self._given = set(message.unrecorded)
        elif isinstance(message, folders.ImageRecorded):
            self._delete(message.image)

    def _delete(self, image):
        if self._files.pop(image.path, None):
            self._machine.witness.deleted(self.order.request.name, image)

    def _read(self):
        if self.is_hung:
            return
        self._machine.call_later(1 / FPS, self._read)
        request = self.order.request
        if "typo" in request.source or request.name in self._world.unplugged:
            self._is_open = False
            self._tell(cameras.CameraOpening())
            self._tell(cameras.CameraTrouble("unreachable", "it cannot be reached"))
        elif not self._is_open:
            self._open()
        elif self._is_folder:
            self._read_folder()
        elif not self._world.is_idle:
            self._give(None)

    def _open(self):
        self._is_open = True
        self._tell(cameras.CameraOpening())
        self._tell(cameras.CameraOpened(self._is_folder, False))
        if self._is_folder and self._given is None:
            self._tell(folders.AskJournal(self.order.request.source))

    def _read_folder(self):
        self._tell(Heartbeat())
        for image in list(self._files.values()) if self._given is not None else ():
            if self._free and image not in self._given:
                self._given.add(image)
                self._give(image)

    def _give(self, image):
        world, slot = self._world, self._free.pop() if self._free else None
        world.pixels[self.order.ring.fd, slot] = number = next(world.numbers)
        frame = cameras.Captured(
            world.now,
            slot,
            "overload" if slot is None else None,
            name=image.path.partition("/")[2] if image else str(number),
            is_checked=True,
            has_moved=True,
            arrived_s=image and image.record.modified_ns / 1e9,
            image_file=image,
        )
        self._machine.witness.exposed(self.order, number)
        self._tell(frame)
