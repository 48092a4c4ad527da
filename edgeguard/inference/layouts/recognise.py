"""Decide which layout a file has, or say why that cannot be done."""

import re
from collections.abc import Collection, Mapping

from edgeguard.errors import ModelError
from edgeguard.inference.boxes import Size
from edgeguard.inference.labels import metadata_labels
from edgeguard.inference.layouts.base import Layout, Match, Signature
from edgeguard.inference.layouts.detr import Detr
from edgeguard.inference.layouts.end2end import End2End
from edgeguard.inference.layouts.rtdetr import RtDetr
from edgeguard.inference.layouts.yolov5 import Yolov5
from edgeguard.inference.layouts.yolov8 import Yolov8
from edgeguard.inference.layouts.yolox import Yolox
from edgeguard.modelspec import ModelSpec

LAYOUTS: dict[str, type[Layout]] = {
    layout.name: layout for layout in (Yolov5, Yolov8, End2End, Yolox, Detr, RtDetr)
}
OTHER_TASKS = {
    "classify": "a classification",
    "segment": "a segmentation",
    "semantic": "a segmentation",
    "depth": "a depth",
    "pose": "a pose",
    "obb": "an oriented-box (OBB)",
}


def default_size(output_names: Collection[str]) -> Size:
    """The size that such models are usually trained at, for a file that does not say."""
    return (1066, 800) if "pred_boxes" in output_names else (640, 640)


def refuse_other_tasks(metadata: Mapping[str, str]) -> None:
    if kind := OTHER_TASKS.get(metadata.get("task", "").lower()):
        raise ModelError(f"this is {kind} model; export a detection model, which gives upright boxes")
    # Its shape is end2end's, but its boxes are centres and fractions, which would pass for tiny boxes.
    if re.search(
        r"^RTDETRDecoder|Ultralytics rt-?detr", f"{metadata.get('head')} {metadata.get('description')}", re.I
    ):
        raise ModelError(
            "Ultralytics' RT-DETR exports fit none of the layouts; a `detector` plug-in can run them"
        )


def choose_layout(signature: Signature, spec: ModelSpec) -> Layout:
    matches = {layout: layout.match(signature) for layout in LAYOUTS.values()}
    if max(matches.values()) == Match.NO:
        raise ModelError(_why_none_fits(signature))
    if spec.layout == "auto":
        layout = _recognise(signature, matches)
    else:
        layout = LAYOUTS[spec.layout]
        _confirm(layout, signature, matches)
    classes = layout.class_count(signature) or _named_classes(signature.metadata)
    if signature.labels and classes and not signature.has_labels_for(classes):
        source = "`labels`" if spec.labels else "its `names` metadata"
        raise ModelError(
            f"read as {layout.name} it has {classes} classes, but {source} has {len(signature.labels)}",
            "labels",
        )
    return layout(signature, spec)


def _recognise(signature: Signature, matches: Mapping[type[Layout], Match]) -> type[Layout]:
    strongest = max(matches.values())
    best = [layout for layout, match in matches.items() if match == strongest]
    best = [layout for layout in best if _agrees_with_labels(layout, signature)] or best
    if len(best) == 1 and strongest > Match.POSSIBLE:
        return best[0]
    choices = " or ".join(f'"{layout.name}"' for layout in best)
    raise ModelError(
        f"its output, {_shapes(signature)}, does not show which layout it has; set `layout` to {choices}",
        "layout",
    )


def _confirm(layout: type[Layout], signature: Signature, matches: Mapping[type[Layout], Match]) -> None:
    """The user's word stands against a hint, but not against the file's box count, names or metadata."""
    rival = max(matches, key=matches.__getitem__)
    if matches[layout] == Match.NO or matches[layout] < matches[rival] >= Match.COUNT:
        hint = f'; it looks like "{rival.name}"' if matches[rival] > Match.POSSIBLE else ""
        raise ModelError(
            f'`layout` is "{layout.name}", which has {layout.expects}, '
            f"but this file gives {_shapes(signature)}{hint}",
            "layout",
        )


def _agrees_with_labels(layout: type[Layout], signature: Signature) -> bool:
    classes = layout.class_count(signature)
    return signature.labels is None or classes is None or signature.has_labels_for(classes)


def _named_classes(metadata: Mapping[str, str]) -> int | None:
    try:
        return len(metadata_labels(metadata) or ()) or None
    except ModelError:  # `labels` is how a user gets round such metadata.
        return None


def _why_none_fits(signature: Signature) -> str:
    shapes = [output.shape for output in signature.outputs.values()]
    if len(shapes) == 1 and (len(shapes[0]) == 2 or shapes[0][2:] == (1, 1)):
        return f"it gives {_shapes(signature)}, like a classification model; a detector is needed"
    if len(shapes) <= 2 and any(len(shape) == 4 for shape in shapes):
        return f"it gives {_shapes(signature)}, like a segmentation model; a detector is needed"
    return (
        f"it gives {_shapes(signature)}, which fits none of the layouts ({', '.join(LAYOUTS)}); "
        "a `detector` plug-in can run it"
    )


def _shapes(signature: Signature) -> str:
    listed = [f"{name} {output.shape}" for name, output in signature.outputs.items()]
    return ", ".join(listed[:6]) or "no tensors"
