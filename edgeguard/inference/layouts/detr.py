"""DETR: `logits` whose last class is "nothing", and `pred_boxes` as fractions of the picture."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgeguard.inference.boxes import Array, Candidates, corners_from_centres
from edgeguard.inference.inputs import MASK_INPUT
from edgeguard.inference.layouts.base import Layout, Match, Signature, require_finite
from edgeguard.inference.preprocess import Placement, Recipe
from edgeguard.modelspec import ModelSpec

OUTPUTS = ("logits", "pred_boxes")
IMAGENET_MEAN = (0.485 * 255, 0.456 * 255, 0.406 * 255)
IMAGENET_DEVIATION = (0.229 * 255, 0.224 * 255, 0.225 * 255)


class Detr(Layout):
    name = "detr"
    expects = "outputs named logits (batch, queries, classes + 1) and pred_boxes (batch, queries, 4)"
    recipe = Recipe(
        fit="stretched",
        mean=IMAGENET_MEAN,
        deviation=IMAGENET_DEVIATION,
        padding=IMAGENET_MEAN,
        like_pillow=True,
    )

    def __init__(self, signature: Signature, spec: ModelSpec) -> None:
        super().__init__(signature, spec)
        self.output_names = OUTPUTS
        if MASK_INPUT in signature.input_names:
            # The model can be told to ignore padding, so the picture keeps its proportions.
            self.recipe = replace(self.recipe, fit="masked")

    @staticmethod
    def match(signature: Signature) -> Match:
        if not signature.outputs.keys() >= set(OUTPUTS):
            return Match.NO
        logits, boxes = (signature.outputs[name].shape for name in OUTPUTS)
        fits = len(logits) == 3 and logits[1] > 0 and logits[2] > 1 and boxes == (*logits[:2], 4)
        return Match.DECLARED if fits else Match.NO

    @staticmethod
    def class_count(signature: Signature) -> int:
        return int(signature.outputs["logits"].shape[2]) - 1

    def candidates(self, outputs: Sequence[Array]) -> Candidates:
        logits, boxes = outputs
        require_finite(logits.min(), logits.max(), boxes.min(), boxes.max())
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        scores = odds[:, :-1].max(axis=1) / odds.sum(axis=1)
        queries, capped = self.passing(scores)
        class_ids = odds[queries, :-1].argmax(axis=1)
        full = len(queries) == len(scores)
        return Candidates(corners_from_centres(boxes[queries]), scores[queries], class_ids, capped or full)

    def to_frame(self, corners: Array, placement: Placement) -> Array:
        return corners * (placement.frame_size * 2)
