"""RF-DETR: `dets` as fractions of the input, and `labels`, which holds a logit for each class."""

from edgeguard.inference.layouts.base import Match, Signature
from edgeguard.inference.layouts.sigmoid_detr import SigmoidQueries
from edgeguard.inference.preprocess import IMAGENET

OUTPUTS = ("labels", "dets")


class RfDetr(SigmoidQueries):
    name = "rfdetr"
    expects = "outputs named dets (batch, queries, 4) and labels (batch, queries, classes)"
    recipe = IMAGENET

    def __init__(self, signature: Signature) -> None:
        super().__init__(signature)
        self.output_names = OUTPUTS

    @staticmethod
    def match(signature: Signature) -> Match:
        if not signature.outputs.keys() >= set(OUTPUTS):
            return Match.NO
        logits, boxes = (signature.outputs[name].shape for name in OUTPUTS)
        return Match.DECLARED if len(logits) == 3 and boxes == (*logits[:2], 4) else Match.NO

    @staticmethod
    def class_count(signature: Signature) -> int:
        """A model that was trained on the user's own classes has one column more.

        It should be unused. But the labels may be wrong, so a score there is still a finding.
        """
        columns = int(signature.outputs["labels"].shape[2])
        if signature.label_list is not None and len(signature.label_list.names) == columns - 1:
            return columns - 1
        return columns
