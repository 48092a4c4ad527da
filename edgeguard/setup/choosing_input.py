"""Finds a model's input by trying the usual ones on the samples."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from edgeguard.config.models import PreprocessConfig
from edgeguard.errors import UserError
from edgeguard.modelspec import USUAL_INPUTS
from edgeguard.pinning.revision import Revision
from edgeguard.samples.inspector import Inspector
from edgeguard.samples.runner import ModelFailedError, Runner
from edgeguard.samples.scoring import THRESHOLDS, Score, score

# A model that is fed rightly still makes mistakes. One that is fed wrongly is seldom this good at both.
_MOST_MISTAKEN_SHARE = 0.2


class Input(NamedTuple):
    scaling: str  # a key of `USUAL_INPUTS`
    channels: str

    @property
    def table(self) -> dict[str, Any]:
        usual = USUAL_INPUTS[self.scaling]
        return {"channels": self.channels, "mean": list(usual.mean), "std": list(usual.std)}

    def __str__(self) -> str:
        return f"{self.channels.upper()} with {USUAL_INPUTS[self.scaling].words}"


class InputTrial(NamedTuple):
    input: Input
    score: Score

    @property
    def shares(self) -> tuple[float, float]:
        return len(self.score.escapes) / self.score.bad, len(self.score.false_rejects) / self.score.good


def best_trials(trials: Sequence[InputTrial]) -> list[InputTrial]:
    """Those that separate good from bad equally well, and better than the others. Pure."""
    fit = [each for each in trials if max(each.shares) <= _MOST_MISTAKEN_SHARE]
    best = min(((sum(each.shares), each.shares) for each in fit), default=None)
    return [each for each in fit if (sum(each.shares), each.shares) == best]


def choose_input(revision: Revision, place: int, tell: Callable[[str], None]) -> InputTrial:
    cameras = [name for name, camera in revision.config.cameras.items() if camera.samples]
    name = revision.config.models[place].name
    truths = {each.is_good for camera in cameras for each in Inspector(revision, camera, place).samples()}
    if not {True, False} <= truths:
        raise UserError(f"to find the input of {name}, the samples need both good and bad pictures")

    def tried(candidate: Input, thresholds: tuple[float, ...] = ()) -> list[Score]:
        inspectors = [Inspector(_with_input(revision, place, candidate), each, place) for each in cameras]
        samples, outcomes, runner = [], [], Runner()
        for inspector in inspectors:
            samples += (own := inspector.samples())
            outcomes += (
                runner.outcomes(inspector, own, thresholds)
                if thresholds
                else runner.own_outcomes(inspector, own)
            )
        return [score(samples, outcomes, column) for column in range(len(thresholds) or 1)]

    tell(f"The file of {name} does not show its input, so the usual ones are tried on the samples:")
    trials = []
    for candidate in (Input(scaling, order) for order in ("rgb", "bgr") for scaling in USUAL_INPUTS):
        try:
            trials.append(InputTrial(candidate, *tried(candidate)))
            tell(f"  {candidate}: {trials[-1].score}")
        except ModelFailedError as error:  # Levels that are far too large can overflow.
            tell(f"  {candidate}: {str(error).rpartition(': ')[2]}")
    if not (best := best_trials(trials)):
        raise UserError(
            f"no usual input makes {name} separate the good samples from the bad. Check --labels, their "
            "order and --good-labels, or give --input"
        )
    if len(best) > 1:  # The one that stays right at more thresholds separates them more widely.
        best.sort(key=lambda each: _mistakes(tried(each.input, THRESHOLDS)))
        others = "; ".join(str(each.input) for each in best[1:])
        tell(f"These do as well, so compare the choice with the training code: {others}.")
    tell(f"{name} gets {best[0].input}.")
    return best[0]


def _mistakes(scores: Sequence[Score]) -> int:
    return sum(len(each.escapes) + len(each.false_rejects) for each in scores)


def _with_input(revision: Revision, place: int, candidate: Input) -> Revision:
    models = list(revision.config.models)
    models[place] = models[place].model_copy(update={"preprocess": PreprocessConfig(**candidate.table)})
    config = revision.config.model_copy(update={"models": models})
    return replace(revision, file=replace(revision.file, config=config))
