"""Gives a model's verdicts on pictures: from the cache where it can, and else from a child process."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from edgeguard.errors import UserError
from edgeguard.ipc.child import SilentError, StoppedError, Subprocess
from edgeguard.samples.cache import Cache
from edgeguard.samples.inspector import Inspector, digest
from edgeguard.samples.listing import Sample
from edgeguard.samples.messages import Failed, Judge, Load, SampleResult, Spoil, Tolerance
from edgeguard.text.redaction import redact
from edgeguard.threads import in_thread

T = TypeVar("T")

# At a low priority, a picture may wait long for the CPU.
_LEAST_TIMEOUT_S = 120.0
_SPOILED_SAMPLES = 100
_PROBLEMS_SHOWN = 10
_GONE_WITHIN_S = 2.0


class ModelFailedError(UserError):
    """The model could not be loaded, or failed on a picture."""


class NeedsModelError(Exception):
    """Raised by a runner that may only read the cache."""


@dataclass(frozen=True)
class Runner:
    yields: bool = False  # to the live worker
    may_load: bool = True
    # Told what is being done, how many pictures are done, and how many there are.
    on_progress: Callable[[str, int, int], None] = lambda *_: None
    stop: threading.Event = field(default_factory=threading.Event)

    def outcomes(
        self, inspector: Inspector, samples: Sequence[Sample], thresholds: tuple[float, ...] = ()
    ) -> list[SampleResult]:
        cache, key = Cache(inspector.revision.config.state_dir), inspector.cache_key(thresholds)
        with cache.adding_outcomes(key, len(thresholds) or 1) as known:
            if new := {each.sha256: each.path for each in samples if each.sha256 not in known}:
                task = f"{inspector.spec.name} on {inspector.camera}{', by threshold' if thresholds else ''}"
                with self._model(inspector, min(thresholds, default=None)) as ask:
                    for done, (sha256, path) in enumerate(new.items(), 1):
                        known[sha256] = ask(Judge(path, thresholds))
                        self.on_progress(task, done, len(new))
        return [known[each.sha256] for each in samples]

    def own_outcomes(self, inspector: Inspector, samples: Sequence[Sample]) -> list[SampleResult]:
        """On the camera's own samples, each of which must be readable and of its size."""
        outcomes = self.outcomes(inspector, samples)
        problems = [
            problem
            for sample, outcome in zip(samples, outcomes, strict=True)
            if (problem := sample_problem(inspector, sample, outcome))
        ]
        if problems:
            more = [f"and {len(problems) - _PROBLEMS_SHOWN} more"] if len(problems) > _PROBLEMS_SHOWN else []
            raise inspector.problem(*problems[:_PROBLEMS_SHOWN], *more)
        return outcomes

    def tolerance(self, inspector: Inspector, samples: Sequence[Sample]) -> Tolerance | None:
        """None if the model catches no bad sample."""
        outcomes = zip(samples, self.own_outcomes(inspector, samples), strict=True)
        caught = [sample for sample, outcome in outcomes if not sample.is_good and outcome.detected[0]]
        # By hash, which picks from every subfolder alike.
        caught = sorted(caught, key=lambda each: each.sha256)[:_SPOILED_SAMPLES]
        if not caught:
            return None
        cache = Cache(inspector.revision.config.state_dir)
        key = inspector.cache_key("tolerance", digest([each.sha256 for each in caught]))
        with suppress(TypeError):
            return Tolerance(**cache.read(key))
        with self._model(inspector, None) as ask:
            for done, sample in enumerate(caught, 1):
                tolerance: Tolerance = ask(Spoil(sample.path))
                self.on_progress(f"{inspector.spec.name} on {inspector.camera}, spoiled", done, len(caught))
        cache.write(key, tolerance._asdict())
        return tolerance

    @contextmanager
    def _model(self, inspector: Inspector, threshold: float | None) -> Iterator[Callable[[Any], Any]]:
        if not self.may_load:
            raise NeedsModelError
        spec = inspector.spec
        if threshold is not None:
            spec = replace(spec, score_threshold=threshold, tries_thresholds=True)
        inference = inspector.revision.config.inference

        def ask(order: Any, within_s: float = max(_LEAST_TIMEOUT_S, 8 * inference.timeout_s)) -> Any:
            try:
                answer = child.ask(order, within_s)
            except SilentError as error:
                answer = Failed(str(error), ("path",))
            if isinstance(answer, Failed):
                raise _failure(inspector, answer, order)
            return answer

        try:
            child = Subprocess("edgeguard.samples.process", self.stop)
        except OSError as error:
            raise ModelFailedError(f"no process could be started for the samples: {error.strerror}") from None
        with closing(child):
            ask(Load(spec, inspector.sha256, inspector.view, self.yields), inference.load_timeout_s)
            yield ask


def sample_problem(inspector: Inspector, sample: Sample, outcome: SampleResult) -> str | None:
    view = inspector.view
    if outcome.size is None:
        return f"{sample.path} cannot be read: {outcome.problem}"
    if outcome.size != (view.width, view.height):
        return "{} is {}×{}, but the camera is {}×{}; scale it, or leave it out".format(
            sample.path, *outcome.size, view.width, view.height
        )
    return None


def _failure(inspector: Inspector, failed: Failed, order: object) -> ModelFailedError:
    file = inspector.revision.file
    cause = f"on {order.path}: {failed.cause}" if isinstance(order, Judge | Spoil) else failed.cause
    if failed.key[0] == "cameras":
        return ModelFailedError(file.problem(("cameras", inspector.camera, *failed.key[1:]), cause))
    return ModelFailedError(redact(file.model_problem(inspector.place, failed.key[0], cause)))


async def beside_the_worker(work: Callable[[Runner], T]) -> T:
    """Off the supervisor's loop. Cancelling ends the child, and waits a moment for its memory to be free."""
    runner = Runner(yields=True)

    def until_stopped() -> list[T]:
        with suppress(StoppedError):
            return [work(runner)]
        return []

    running = asyncio.wrap_future(in_thread(until_stopped))
    try:
        return (await asyncio.shield(running))[0]
    except asyncio.CancelledError:
        runner.stop.set()
        await asyncio.wait([running], timeout=_GONE_WITHIN_S)
        raise


def would_load(work: Callable[[Runner], object]) -> bool:
    """Whether the work needs a model. Work that fails on bad input needs none."""
    try:
        work(Runner(may_load=False))
    except NeedsModelError:
        return True
    except UserError:
        pass
    return False
