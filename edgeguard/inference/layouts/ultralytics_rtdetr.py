"""Ultralytics' RT-DETR: finished rows of cx, cy, w and h as fractions of the input, then score and class."""

from edgeguard.inference.layouts.base import Match, Signature
from edgeguard.inference.layouts.end2end import End2End
from edgeguard.inference.preprocess import Recipe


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
