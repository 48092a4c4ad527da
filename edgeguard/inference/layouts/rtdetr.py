"""RT-DETR with its post-processor inside, as its makers and as Ultralytics export it."""

from collections.abc import Sequence
from itertools import takewhile

from edgeguard.inference.boxes import Array, Candidates
from edgeguard.inference.graph import Graph
from edgeguard.inference.inputs import SIZES_INPUT
from edgeguard.inference.layouts.base import UNKNOWN_INPUT, Match, Signature
from edgeguard.inference.layouts.end2end import End2End
from edgeguard.inference.preprocess import Recipe

OUTPUTS = ("boxes", "scores", "labels")
# Before it picks its queries, RT-DETR has one layer of attention. A vision transformer has twelve or more.
_MOST_ATTENTIONS = 6


class RtDetr(End2End):
    name = "rtdetr"
    expects = f"outputs named labels, boxes and scores, and an input named {SIZES_INPUT}"
    recipe = Recipe(fit="stretched")

    def __init__(self, signature: Signature) -> None:
        super().__init__(signature)
        self.output_names = OUTPUTS
        self._capacity = signature.outputs["scores"].shape[1]
        if SIZES_INPUT not in signature.input_names or _has_transformer_backbone(signature.graph):
            self.input_doubt = UNKNOWN_INPUT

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


def _has_transformer_backbone(graph: Graph) -> bool:
    """As the larger DEIMv2 models have, which need ImageNet's statistics."""
    early = takewhile(lambda operator: operator != "TopK", (node.operator for node in graph.makers.values()))
    return sum(operator in ("Softmax", "Attention") for operator in early) > _MOST_ATTENTIONS


class UltralyticsRtDetr(End2End):
    name = "ultralytics_rtdetr"
    expects = "one output of (batch, queries, 6), with boxes from 0 to 1"
    recipe = Recipe(fit="stretched")
    has_fractions = True

    def __init__(self, signature: Signature) -> None:
        super().__init__(signature, centres=True)

    @staticmethod
    def match(signature: Signature) -> Match:
        if signature.table_shape[1] != 6:
            return Match.NO
        # The shape is also end2end's, where these boxes would pass for specks in the top left corner.
        highest = signature.table[:, :4].max(initial=0)
        is_said = signature.is_ultralytics_rtdetr or signature.spec.layout == "ultralytics_rtdetr"
        is_shown = highest > 0 and signature.graph.has("GridSample")
        return Match.DECLARED if highest <= 1 and (is_said or is_shown) else Match.NO
