"""Decide which layout a file has, or say why that cannot be done."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from edgeguard.errors import ModelError
from edgeguard.inference.boxes import Size
from edgeguard.inference.graph import Graph
from edgeguard.inference.inputs import fixed
from edgeguard.inference.labels import Labels, metadata_labels
from edgeguard.inference.layouts.anomalib import MAP, SCORE, Anomalib
from edgeguard.inference.layouts.base import Layout, Match, Signature, may_be_scores, require_scores
from edgeguard.inference.layouts.binary import Binary
from edgeguard.inference.layouts.classify import Classify
from edgeguard.inference.layouts.deepstream import DeepStream
from edgeguard.inference.layouts.detr import Detr
from edgeguard.inference.layouts.end2end import End2End
from edgeguard.inference.layouts.obb import Obb
from edgeguard.inference.layouts.rfdetr import RfDetr
from edgeguard.inference.layouts.rtdetr import RtDetr, UltralyticsRtDetr
from edgeguard.inference.layouts.segment import Segment
from edgeguard.inference.layouts.semantic import Semantic
from edgeguard.inference.layouts.sigmoid_detr import SigmoidDetr, is_rtdetr
from edgeguard.inference.layouts.torchvision import Torchvision
from edgeguard.inference.layouts.yolov5 import Yolov5
from edgeguard.inference.layouts.yolov8 import Yolov8
from edgeguard.inference.layouts.yolox import Yolox

LAYOUTS: dict[str, type[Layout]] = {
    layout.name: layout
    for family in (
        (Yolov5, Yolov8, End2End, Yolox, DeepStream),
        (Detr, SigmoidDetr, RtDetr, UltralyticsRtDetr, RfDetr),
        (Segment, Obb, Classify, Binary, Anomalib, Torchvision, Semantic),
    )
    for layout in family
}
OTHER_TASKS = {"depth": "a depth", "pose": "a pose"}
_PLUG_IN = "a `detector` plug-in can run it: see docs/models.md"


def default_size(outputs: Mapping[str, Sequence[object]], graph: Graph) -> Size:
    """The size that such models are usually trained at, for a file that does not say."""
    if SCORE in outputs:
        height, width = (None, None, *outputs.get(MAP, ()))[-2:]
        return fixed(width) or 256, fixed(height) or 256
    if (ranks := sorted(len(shape) for shape in outputs.values())) in ([1], [2]):
        return 224, 224
    if ranks[:3] == [1, 1, 2]:  # torchvision's detectors scale the shorter side to 800.
        return 1066, 800
    return (1066, 800) if "pred_boxes" in outputs and not is_rtdetr(graph) else (640, 640)


def refuse_other_tasks(metadata: Mapping[str, str]) -> None:
    if kind := OTHER_TASKS.get(metadata.get("task", "").lower()):
        raise ModelError(f"this is {kind} model, which is not a known layout; {_PLUG_IN}")


def choose_layout(signature: Signature) -> Layout:
    # What a file says of itself outranks its shapes.
    only = UltralyticsRtDetr if signature.is_ultralytics_rtdetr else LAYOUTS.get(signature.task)
    matches = {each: each.match(signature) if only in (None, each) else Match.NO for each in LAYOUTS.values()}
    for layout, match in matches.items():  # A layout that fits only by its shape must fit by its values too.
        if Match.NO < match < Match.COUNT and not may_be_scores(layout.blank_scores(signature)):
            matches[layout] = Match.NO
    if max(matches.values()) == Match.NO:
        hint = "; export RT-DETR with a newer Ultralytics, or" if only is UltralyticsRtDetr else ";"
        raise ModelError(f"it gives {_shapes(signature)}, which is not a known layout{hint} {_PLUG_IN}")
    if signature.spec.layout == "auto":
        layout = _recognise(signature, matches)
    else:
        is_binary = signature.spec.layout == Classify.name and matches[Binary]
        layout = Binary if is_binary else LAYOUTS[signature.spec.layout]
        _confirm(layout, signature, matches)
    if (scores := layout.blank_scores(signature)) is not None:
        require_scores(scores.min(initial=np.inf), scores.max(initial=-np.inf))
    if signature.spec.background and not layout.takes_background:
        raise ModelError(f"`background` means nothing for {layout.name}; remove it", "background")
    if signature.spec.good_labels and not layout.takes_good_labels:
        raise ModelError(f"`good_labels` is for a classifier, and this is {layout.name}", "good_labels")
    return layout(replace(signature, label_list=_settled_labels(layout, signature)))


def _recognise(signature: Signature, matches: Mapping[type[Layout], Match]) -> type[Layout]:
    strongest = max(matches.values())
    best = [layout for layout, match in matches.items() if match == strongest]
    best = [layout for layout in best if _agrees_with_labels(layout, signature)] or best
    if len(best) == 1 and strongest > Match.POSSIBLE:
        return best[0]
    choices = " or ".join(f'"{layout.name}"' for layout in best)
    raise ModelError(
        f"its output, {_shapes(signature)}, does not show which layout it has; set `layout` to {choices}. "
        f"If it is none of these, it is not a known layout; {_PLUG_IN}",
        "layout",
    )


def _confirm(layout: type[Layout], signature: Signature, matches: Mapping[type[Layout], Match]) -> None:
    """The configured layout is used, unless the file's box count, names or metadata contradict it."""
    rival = max(matches, key=matches.__getitem__)
    if matches[layout] == Match.NO or matches[layout] < matches[rival] >= Match.COUNT:
        hint = f'; it looks like "{rival.name}"' if matches[rival] > Match.POSSIBLE else ""
        raise ModelError(
            f'`layout` is "{layout.name}", which has {layout.expects}, '
            f"but this file gives {_shapes(signature)}{hint}",
            "layout",
        )


def _settled_labels(layout: type[Layout], signature: Signature) -> Labels | None:
    if (labels := signature.label_list) is None:
        return Labels(layout.default_labels) if layout.default_labels else None
    labels = layout.own_labels(signature, labels)
    classes = layout.class_count(signature) or _named_classes(signature.metadata)
    if classes is None and labels.doubt:
        raise ModelError(
            f"the labels file {signature.spec.labels} {labels.doubt}, and the model does not show whether "
            "its classes count from 0 or from 1; write `labels` as a list in the config, from class 0 on",
            "labels",
        )
    if classes and len(labels.for_classes(classes)) != classes:
        source = "`labels`" if signature.spec.labels else "its `names` metadata"
        raise ModelError(
            f"read as {layout.name} it has {classes} classes, but {source} has {len(labels.names)}", "labels"
        )
    return Labels(labels.for_classes(classes))


def _agrees_with_labels(layout: type[Layout], signature: Signature) -> bool:
    classes = layout.class_count(signature)
    return signature.labels is None or classes is None or signature.has_labels_for(classes)


def _named_classes(metadata: Mapping[str, str]) -> int | None:
    try:
        return len(metadata_labels(metadata) or ()) or None
    except ModelError:  # Setting `labels` is how a user gets round such metadata.
        return None


def _shapes(signature: Signature) -> str:
    listed = [f"{name} {output.shape}" for name, output in signature.outputs.items()]
    return ", ".join(listed[:6]) or "no tensors"
