"""A classifier: one probability or logit for each class. A picture passes only as one of `good_labels`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgeguard.errors import ModelError
from edgeguard.inference.boxes import Array
from edgeguard.inference.layouts.base import Layout, Match, Signature, require_finite, require_scores
from edgeguard.inference.preprocess import IMAGENET, Placement, Recipe
from edgeguard.modelspec import Found
from edgeguard.sentences import say

# YOLOv7 with NMS inside gives (detections, 7). With one detection, that is a classifier's shape.
_YOLOV7_COLUMNS = 7
# A further bad label with this score is a finding too, so a rule that excuses the first cannot hide it.
_FURTHER_LABEL_SCORE = 0.25


class Classify(Layout):
    name = "classify"
    expects = "one output of (batch, classes), with two classes or more"
    # Both recipes stretch the picture. The centre crop that such models are often shown would hide its edges.
    recipe = Recipe(fit="stretched", resize="bilinear")
    default_threshold = 0.5

    def __init__(self, signature: Signature) -> None:
        super().__init__(signature)
        [(name, output)] = signature.outputs.items()
        self.output_names = (name,)
        maker = signature.graph.makers.get(name)
        is_share = output.min() >= 0 and abs(float(output[0].sum(dtype=np.float64)) - 1) < 0.02
        self._has_logits = not (is_share or (maker is not None and maker.operator in ("Sigmoid", "Softmax")))
        self._is_multi_label = maker is not None and maker.operator == "Sigmoid"
        if signature.task != "classify":
            self.recipe = replace(IMAGENET, resize="bicubic")
            if signature.recipe_is_open and not signature.takes_bytes:
                self.notes += (say("models.assumed_imagenet", model=self.spec.name),)
        self._is_good = self._good_classes(signature.labels or tuple(map(str, range(output.shape[1]))))

    @staticmethod
    def match(signature: Signature) -> Match:
        if len(signature.outputs) != 1 or signature.graph.has("NonMaxSuppression"):
            return Match.NO
        [output] = signature.outputs.values()
        if output.ndim < 2 or output.shape[2:] not in ((), (1, 1)) or output.dtype.kind != "f":
            return Match.NO
        if output.shape[1] < 2 or len(output) != signature.batch:
            return Match.NO
        spec = signature.spec
        is_said = signature.task == "classify" or spec.layout == "classify" or spec.good_labels
        return Match.USUAL if is_said or output.shape[1] != _YOLOV7_COLUMNS else Match.NO

    @staticmethod
    def class_count(signature: Signature) -> int:
        return int(next(iter(signature.outputs.values())).shape[1])

    @property
    def score_output(self) -> str | None:
        return None if self._has_logits else self.output_names[0]

    def _good_classes(self, labels: tuple[str, ...]) -> Array:
        listed = ", ".join(labels[:12]) + (" and more" if len(labels) > 12 else "")
        if not self.spec.good_labels:
            raise ModelError(
                f"this is a classification model, so set `good_labels` to those that pass; it has {listed}",
                "good_labels",
            )
        if unknown := set(self.spec.good_labels) - set(labels):
            raise ModelError(f'it has no label "{min(unknown)}"; it has {listed}', "good_labels")
        if set(labels) <= set(self.spec.good_labels):
            raise ModelError("`good_labels` holds all its labels, so every picture would pass", "good_labels")
        return np.isin(labels, self.spec.good_labels)

    def find(self, outputs: Sequence[Array], placement: Placement) -> Found:
        scores = outputs[0].ravel()
        require_finite(scores.min(), highest := scores.max())
        if self._has_logits:
            scores = np.exp(scores - highest)
            scores /= scores.sum()
        require_scores(scores.min(), best := float(scores.max()))
        bad = np.where(self._is_good, -1, scores)
        worst = float(bad.max())
        # With a sigmoid each label has its own answer, so a good and a bad one can both be sure.
        shows_defect = self._is_multi_label and worst >= self.threshold
        # A tie, or a good label that the model is not sure of, does not pass.
        if best > worst and best >= self.threshold and not shows_defect:
            return Found([], score=min(best, 1.0), located=False)
        width, height = placement.frame_size
        suspects = sorted(np.flatnonzero(bad >= _FURTHER_LABEL_SCORE), key=lambda each: -bad[each])
        rows = [
            (0.0, 0.0, float(width), float(height), min(float(bad[each]), 1.0), int(each))
            for each in suspects or [bad.argmax()]
        ]
        # If it is sure of no label, a rule that excuses the likeliest bad one must not make a pass.
        return Found(rows, score=min(best, 1.0), anomalous=best < self.threshold, located=False)
