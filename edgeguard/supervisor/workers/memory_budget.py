"""Whether free memory can hold one more worker."""

from edgeguard.readings import Reading
from edgeguard.supervisor.workers.process import Worker
from edgeguard.telemetry.process import available_memory_bytes, with_worker


class MemoryBudget:
    def __init__(self, margin_bytes: int) -> None:
        self.margin_bytes = margin_bytes
        self.footprints_bytes: dict[str, int] = {}  # by model

    def measure(self, worker: Worker) -> None:
        """Call when it has just become ready."""
        rss_bytes = with_worker(Reading(), worker.child.pid, ring_bytes=0).rss_bytes or 0
        taken_bytes = 0
        # A Jetson's GPU memory is outside RSS, and shows only as a fall in what is available.
        if worker.info.provider != "cpu" and worker.available_before_bytes is not None:
            taken_bytes = worker.available_before_bytes - (available_memory_bytes() or 0)
        self.footprints_bytes[worker.name] = max(rss_bytes, taken_bytes)

    def lacking_for(self, model: str) -> dict[str, int] | None:
        """The figures, if there is no room. A rung that has never run is taken for the largest that has."""
        footprint_bytes = self.footprints_bytes.get(model) or max(self.footprints_bytes.values(), default=0)
        needed_bytes, available_bytes = footprint_bytes + self.margin_bytes, available_memory_bytes()
        if available_bytes is None or available_bytes >= needed_bytes:
            return None
        return {"needed_bytes": needed_bytes, "available_bytes": available_bytes}
