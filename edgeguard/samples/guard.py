"""Whether a revision does worse than the last good one: on the known samples, or on its own rejects."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from edgeguard.errors import UserError
from edgeguard.ipc.worker_messages import SampleJob
from edgeguard.pinning.revision import Revision
from edgeguard.samples.inspector import Inspector, digest, every_inspector, ladder_of
from edgeguard.samples.listing import Sample, sample_at
from edgeguard.samples.messages import SampleResult
from edgeguard.samples.runner import ModelFailedError, Runner, beside_the_worker, would_load
from edgeguard.samples.scoring import catches_nothing
from edgeguard.text.sentences import Sentence, say
from edgeguard.threads import off_the_loop

# A revision is worse if it rejects at least this many, and this share, more of the good samples.
_MORE_REJECTS = 3
_MORE_REJECTS_SHARE = 0.02
_FILES_IN_SENTENCE = 5
_FILES_IN_EVIDENCE = 50
_MOST_SENTENCES = 4


class Comparison(NamedTuple):
    is_worse: bool = False
    sentence: str = ""  # Empty if there was nothing to compare.
    escapes: tuple[str, ...] = ()
    false_rejects: tuple[str, ...] = ()
    # Who ran `pin --accept-worse` for exactly this change.
    accepted_by: str | None = None

    @property
    def evidence(self) -> dict[str, Any]:
        return {
            "escapes": len(self.escapes),
            "false_rejects": len(self.false_rejects),
            "escape_files": list(self.escapes[:_FILES_IN_EVIDENCE]),
            "false_reject_files": list(self.false_rejects[:_FILES_IN_EVIDENCE]),
        }


class Setback(NamedTuple):
    escapes: list[Path]
    false_rejects: list[Path]  # Empty unless there are too many.
    more_rejects: int
    good: int


async def prepare(new: Revision, old: Revision, *, may_load: bool) -> dict[str, list[SampleJob]]:
    """Has the old revision judge the samples, and gives those for each new model, by its identity.

    The new models judge theirs as they load, so none is loaded only for that.
    """

    def jobs(runner: Runner) -> dict[str, list[SampleJob]]:
        found: dict[str, list[SampleJob]] = {}
        for ours, theirs in _pairs(new, old):
            if theirs is not None and ours.identity == theirs.identity:
                continue
            samples = _samples_of_both(ours, theirs)
            if theirs is not None and may_load:
                with suppress(ModelFailedError):  # The comparison tells of it.
                    runner.outcomes(theirs, samples)
            paths = {each.sha256: each.path for each in samples}
            job = SampleJob(ours.view, paths, new.config.state_dir, ours.cache_key(()), ours.sha256)
            found.setdefault(ours.revision.model_identity(ours.place), []).extend([job] if paths else [])
        return found

    return await beside_the_worker(jobs)


async def compare(new: Revision, old: Revision) -> Comparison:
    """Raises `UserError` if the new revision's samples or models cannot be used."""
    if not (new.has_samples or old.has_samples):
        return Comparison()
    return await beside_the_worker(lambda runner: compare_with(runner, new, old))


async def needs_model(new: Revision, old: Revision) -> bool:
    if not (new.has_samples or old.has_samples):
        return False
    return await off_the_loop(lambda: would_load(lambda runner: compare_with(runner, new, old)))


def compare_with(runner: Runner, new: Revision, old: Revision) -> Comparison:
    setbacks, worse, unknown, is_compared = list[Setback](), list[Sentence](), list[Sentence](), False
    for ours, theirs in _pairs(new, old):
        if theirs is None or ours.identity == theirs.identity:
            # The verdicts cannot differ, but a folder that is new to the config must be usable.
            if ours.view.samples and (theirs is None or ours.view.samples != theirs.view.samples):
                _try_new_folder(runner, ours)
            continue
        runner.own_outcomes(ours, ours.samples())
        samples = _samples_of_both(ours, theirs)
        now = runner.outcomes(ours, samples)
        if paths := (found := _misjudged_reviews(ours, samples, now)).escapes + found.false_rejects:
            setbacks.append(found)
            worse.append(
                say("quality.repeats_mistake", model=ours.spec.name, camera=ours.camera, files=_files(paths))
            )
        try:
            before = runner.outcomes(theirs, samples)
        except ModelFailedError as error:  # A model that is broken must not keep its replacement out.
            unknown.append(say("sight.not_compared", model=theirs.spec.name, cause=str(error)))
            continue
        is_compared |= bool(samples)
        found = setback(samples, now, before)
        if found.escapes or found.false_rejects:
            setbacks.append(found)
            worse.append(_sentence(ours, found))
    sentences = (worse + unknown)[:_MOST_SENTENCES] or ([say("sight.no_worse")] if is_compared else [])
    return Comparison(
        bool(worse),
        reduce(lambda a, b: say("sight.then", first=a, second=b), sentences) if sentences else "",
        tuple(dict.fromkeys(str(path) for each in setbacks for path in each.escapes)),
        tuple(dict.fromkeys(str(path) for each in setbacks for path in each.false_rejects)),
        _accepted_by(new, old) if worse else None,
    )


def _samples_of_both(ours: Inspector, theirs: Inspector | None) -> list[Sample]:
    samples = ours.samples()
    if theirs is not None and theirs.view.samples != ours.view.samples:
        own = {each.sha256 for each in samples}
        with suppress(UserError):  # The earlier folder may have been moved.
            samples += [each for each in theirs.samples() if each.sha256 not in own]
    return samples


def _try_new_folder(runner: Runner, inspector: Inspector) -> None:
    """A model that has not changed is not loaded again, so no worker would find that it catches nothing."""
    samples, best = inspector.samples(), ladder_of(inspector.revision, inspector.camera)[0]
    outcomes = zip(samples, runner.own_outcomes(inspector, samples), strict=True)
    cause = catches_nothing(
        inspector.camera,
        (each for sample, each in outcomes if sample.is_good is False and not sample.is_reviewed),
    )
    if cause and inspector.place == best.place:
        raise UserError(inspector.revision.file.model_problem(inspector.place, "path", cause))


def setback(
    samples: Sequence[Sample], now: Sequence[SampleResult], before: Sequence[SampleResult]
) -> Setback:
    """Pure. Pictures that either side could not judge are left out."""
    both = [
        (sample, new.detected[0], old.detected[0])
        for sample, new, old in zip(samples, now, before, strict=True)
        if new.detected and old.detected
    ]
    good = [each for each in both if each[0].is_good]
    more = sum(new - old for _, new, old in good)
    is_too_many = more >= max(_MORE_REJECTS, _MORE_REJECTS_SHARE * len(good))
    escapes = [sample.path for sample, new, old in both if not sample.is_good and old and not new]
    rejects = [sample.path for sample, new, old in good if is_too_many and new and not old]
    return Setback(escapes, rejects, more, len(good))


def _misjudged_reviews(ours: Inspector, samples: Sequence[Sample], now: Sequence[SampleResult]) -> Setback:
    """The best model must judge each reviewed picture rightly, whatever the one before it did."""
    is_best = ours.place == ladder_of(ours.revision, ours.camera)[0].place
    wrong = [
        sample
        for sample, outcome in zip(samples, now, strict=True)
        if is_best and sample.is_reviewed and outcome.detected and outcome.detected[0] == sample.is_good
    ]
    return Setback(
        [each.path for each in wrong if not each.is_good], [each.path for each in wrong if each.is_good], 0, 0
    )


def judged_by(revision: Revision) -> str:
    """A hash of all that decides the revision's verdicts."""
    return digest([(each.camera, each.identity) for each in every_inspector(revision)])


def _accepted_by(new: Revision, old: Revision) -> str | None:
    accepted = new.whole_lock and new.whole_lock.accepted_worse
    if accepted and (accepted.judged_by, accepted.in_place_of) == (judged_by(new), judged_by(old)):
        return accepted.who
    return None


def _pairs(new: Revision, old: Revision) -> Iterator[tuple[Inspector, Inspector | None]]:
    for product in new.every_product():
        earlier = _same_product(product, old)
        for camera in product.config.cameras:
            ours, name = ladder_of(product, camera), earlier and _same_camera(product, camera, earlier)
            theirs = ladder_of(earlier, name) if earlier and name else []
            yield from zip(ours, _counterparts(ours, theirs), strict=True)


def _same_product(product: Revision, old: Revision) -> Revision | None:
    """One of the same name, or else one that has the same samples, as after a change of name."""
    name, folders = product.file.product, {each.samples for each in product.config.cameras.values()} - {None}
    if name in old.file.products:
        return old.for_product(name or "")
    if name is None:  # Without `[products]`, another `device.product` is a changeover made by hand.
        return old if product.config.device.product == old.config.device.product else None
    sharing = (
        each
        for each in old.every_product()
        if each.file.product not in product.file.products
        and any(camera.samples in folders for camera in each.config.cameras.values())
    )
    return next(sharing, None)


def _same_camera(product: Revision, name: str, earlier: Revision) -> str | None:
    cameras, folder = earlier.config.cameras, product.config.cameras[name].samples
    if name in cameras:
        return name
    return next((other for other in cameras if folder and cameras[other].samples == folder), None)


def _counterparts(ours: list[Inspector], theirs: list[Inspector]) -> list[Inspector | None]:
    """The best model meets the best, and a lighter one meets the one that it replaces, if any."""
    names = {each.spec.name for each in ours}
    by_name = {each.spec.name: each for each in theirs}
    replaced = iter([each for each in theirs[1:] if each.spec.name not in names])
    lighter = [by_name.get(each.spec.name) or next(replaced, None) for each in ours[1:]]
    return [theirs[0] if theirs else None, *lighter]


def _sentence(ours: Inspector, found: Setback) -> Sentence:
    hows = []
    if len(found.escapes) == 1:
        hows.append(say("sight.one_escape", files=_files(found.escapes)))
    elif found.escapes:
        hows.append(say("sight.escapes", count=len(found.escapes), files=_files(found.escapes)))
    if found.false_rejects:
        files = _files(found.false_rejects)
        hows.append(say("sight.false_rejects", count=found.more_rejects, good=found.good, files=files))
    how = reduce(lambda first, second: say("sight.both", first=first, second=second), hows)
    sentence, product = (
        say("sight.worse", model=ours.spec.name, camera=ours.camera, how=how),
        ours.revision.file.product,
    )
    return sentence if product is None else say("sight.of_product", product=product, sentence=sentence)


def _files(paths: Sequence[Path]) -> str:
    named = ", ".join(f"{path.parent.name}/{path.name}" for path in paths[:_FILES_IN_SENTENCE])
    more = len(paths) - _FILES_IN_SENTENCE
    return say("sight.more_files", files=named, count=more) if more > 0 else named


async def passes(revision: Revision, pictures: Sequence[tuple[str, Path]]) -> list[bool]:
    """By its best models. A picture that it cannot judge, as from a new camera, is left out."""

    def judge(runner: Runner) -> list[bool]:
        found = []
        for camera in revision.config.cameras:
            samples = []
            for path in (path for name, path in pictures if name == camera):
                with suppress(UserError):  # It has made room for newer ones.
                    samples.append(sample_at(path, None))
            outcomes = runner.outcomes(ladder_of(revision, camera)[0], samples)
            found += [not each.detected[0] for each in outcomes if each.detected]
        return found

    return await beside_the_worker(judge)
