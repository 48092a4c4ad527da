"""Real exports for the comparisons, made once and kept in .cache/peers.

python tests/peers/exports.py NAME
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / ".cache" / "peers"
DETR = "detr-resnet-50"
FRAME_SIZES = [(1280, 720), (1920, 1080), (640, 640), (768, 576), (1468, 1968), (333, 517)]
THRESHOLD = 0.012  # Low enough for the untrained networks to find something in each frame.
# Name: the architecture, and the arguments of its export.
ULTRALYTICS = {
    "yolov8n": ("yolov8n.yaml", {}),
    "yolov8n-nms": ("yolov8n.yaml", {"nms": True, "conf": THRESHOLD}),
    "yolov8n-dynamic": ("yolov8n.yaml", {"dynamic": True}),
    "yolov8n-half": ("yolov8n.yaml", {"quantize": 16}),
    "yolov8n-wide": ("yolov8n.yaml", {"imgsz": (384, 640)}),
    "yolo26n": ("yolo26n.yaml", {"nms": False}),
    "yolo26n-one-to-many": ("yolo26n.yaml", {}),
    "yolov8n-nms-dynamic": ("yolov8n.yaml", {"nms": True, "conf": 0.9, "dynamic": True, "imgsz": 160}),
    "yolov8n-cls-224": ("yolov8n-cls.yaml", {"imgsz": 224}),
    "yolov8n-seg-320": ("yolov8n-seg.yaml", {"imgsz": 320}),
    "yolo26n-seg-320": ("yolo26n-seg.yaml", {"imgsz": 320, "nms": False}),
    "yolov8n-pose": ("yolov8n-pose.yaml", {"imgsz": 64}),
    "yolov8n-obb-320": ("yolov8n-obb.yaml", {"imgsz": 320}),
    "yolo26n-obb-320": ("yolo26n-obb.yaml", {"imgsz": 320, "nms": False}),
    "rtdetr-l-320": ("rtdetr-l.yaml", {"imgsz": 320}),
}


def offline_ultralytics():
    """Import Ultralytics so that it downloads, installs and reports nothing."""
    settings = CACHE / "settings"
    settings.mkdir(parents=True, exist_ok=True)
    os.environ.update(
        YOLO_OFFLINE="true",
        YOLO_AUTOINSTALL="false",
        YOLO_VERBOSE="false",
        YOLO_CONFIG_DIR=str(settings),
        ORT_DISABLE_TELEMETRY="1",
    )
    import ultralytics

    ultralytics.settings.update(sync=False)
    return ultralytics


def fetched(name, source):
    """Public data or a trained model, which is never committed. Without it the test is skipped."""
    import pytest

    if not (CACHE / name).exists():
        pytest.skip(f"put {name}, from {source}, in {CACHE}")
    return CACHE / name


def exported(name, export=None):
    """The path of an export, which is made if it is not there yet. `export` writes to a given path."""
    path = CACHE / f"{name}.onnx"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        # Moved into place when whole, so that an interrupted export is not taken for a finished one.
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            made = Path(folder) / path.name
            if export is not None:
                export(made)
            elif name == DETR:
                subprocess.run([sys.executable, ROOT / "models" / "export_detr.py", made], check=True)
            else:
                _export_ultralytics(made, *ULTRALYTICS[name])
            made.replace(path)
    return path


def patchwork(width, height, seed=0):
    """A BGR picture of coloured rectangles with noise: detail everywhere, for a network to answer to."""
    import numpy as np

    random = np.random.default_rng(seed)
    picture = np.full((height, width, 3), 100, np.uint8)
    for _ in range(150):
        x, y = random.integers(width), random.integers(height)
        picture[y : y + random.integers(height // 4), x : x + random.integers(width // 4)] = random.integers(
            0, 230, 3
        )
    return picture + random.integers(0, 25, picture.shape, np.uint8)


def _export_ultralytics(destination, architecture, arguments):
    ultralytics = offline_ultralytics()
    import torch

    torch.manual_seed(0)
    yolo = (ultralytics.RTDETR if architecture.startswith("rtdetr") else ultralytics.YOLO)(architecture)
    with torch.no_grad():
        _enliven(yolo.model, arguments.get("imgsz", (640, 640)))
    yolo.model.pt_path = str(destination.with_suffix(".pt"))  # The export is written beside this.
    Path(yolo.export(format="onnx", simplify=False, **arguments)).replace(destination)


def _enliven(model, input_shape):
    """Fresh weights find nothing: the signal dies out in the layers, and the class biases are very low."""
    import numpy as np
    import torch
    from ultralytics.data.augment import LetterBox

    pictures = np.stack([LetterBox(input_shape)(image=patchwork(*size))[..., ::-1] for size in FRAME_SIZES])
    batch = torch.from_numpy(pictures).permute(0, 3, 1, 2) / 255
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0  # One pass then sets its statistics.
            module.weight.fill_(0.3)  # Keeps SiLU near linear, so that rounding errors do not grow.

    def rescale(layer, inputs, output, mean, reach):
        """Put each channel within `reach` of `mean`, so that some scores pass and none saturates."""
        centre = output.mean(dim=(0, 2, 3))
        gain = reach / (output - centre[:, None, None]).abs().amax(dim=(0, 2, 3))
        layer.weight *= gain[:, None, None, None]
        layer.bias.copy_((layer.bias - centre) * gain + mean)

    head = model.model[-1]
    # Box distances stay positive, as a trained head's are.
    ranges = {"cv2": (3, 2.5), "cv3": (-5, 6), "one2one_cv2": (3, 2.5), "one2one_cv3": (-5, 6)}
    ranges |= {"cv4": (0, 3), "one2one_cv4": (0, 3)}  # These give masks' coefficients, or angles.
    hooks = [
        branch[-1].register_forward_hook(lambda *call, span=span: rescale(*call, *span))
        for name, span in ranges.items()
        for branch in getattr(head, name, None) or ()
    ]
    model.train()(batch)
    for hook in hooks:
        hook.remove()
    model.eval()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Export a model for the comparisons, and print its path.")
    parser.add_argument("names", nargs="+", choices=[DETR, *ULTRALYTICS])
    for name in parser.parse_args().names:
        print(exported(name))
