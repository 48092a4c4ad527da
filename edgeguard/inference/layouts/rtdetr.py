"""RT-DETR with its post-processor inside: finished `boxes`, `scores` and `labels`."""

from collections.abc import Sequence

from edgeguard.inference.boxes import Array, Candidates
from edgeguard.inference.inputs import SIZES_INPUT
from edgeguard.inference.layouts.base import Match, Signature
from edgeguard.inference.layouts.end2end import End2End
from edgeguard.inference.preprocess import Recipe

OUTPUTS = ("boxes", "scores", "labels")


class RtDetr(End2End):
    name = "rtdetr"
    expects = f"outputs named labels, boxes and scores, and an input named {SIZES_INPUT}"
    recipe = Recipe(fit="stretched")

    def __init__(self, signature: Signature) -> None:
        super().__init__(signature)
        self.output_names = OUTPUTS
        self._capacity = signature.outputs["scores"].shape[1]

    @staticmethod
    def match(signature: Signature) -> Match:
        if not signature.outputs.keys() >= set(OUTPUTS):
            return Match.NO
        boxes, scores, labels = (signature.outputs[name].shape for name in OUTPUTS)
        if len(scores) != 2 or labels != scores or boxes != (*scores, 4):
            return Match.NO
        # Other families use these output names too, with other preprocessing.
        return Match.DECLARED if SIZES_INPUT in signature.input_names else Match.POSSIBLE

    @property
    def score_output(self) -> str:
        return "scores"

    def candidates(self, outputs: Sequence[Array]) -> Candidates:
        return self._finished(*outputs)
