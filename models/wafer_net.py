"""The wafer detectors' network, its loss and its export. Needs torch, which edgeguard itself does not."""

import io
from dataclasses import dataclass
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

STRIDE = 8
# The coarsest level of the network: input sizes are multiples of this.
MAX_STRIDE = 16
OPSET = 17


@dataclass(frozen=True)
class Design:
    input_size: tuple[int, int]  # width, height
    # At strides 2, 4, 8 and 16. Multiples of 8 suit onnxruntime's CPU kernels.
    channels: tuple[int, int, int, int]
    # A cell reports only if it is the best within a square of this many cells.
    peak_window: int


def _conv(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, padding=dilation, dilation=dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class WaferNet(nn.Module):
    """For each cell: the centre's offset (2) and the log of the size (2), in cells, then class logits."""

    def __init__(self, design: Design, classes: int) -> None:
        super().__init__()
        half, quarter, fine, coarse = design.channels
        self.fine = nn.Sequential(
            _conv(3, half, 2), _conv(half, quarter, 2), _conv(quarter, fine, 2), _conv(fine, fine)
        )
        # Dilation lets a cell see both ends of the longest scratch.
        self.coarse = nn.Sequential(
            _conv(fine, coarse, 2),
            _conv(coarse, coarse),
            _conv(coarse, fine, dilation=2),
            nn.Upsample(scale_factor=2),
        )
        self.merge = _conv(fine, fine)
        self.head = nn.Conv2d(fine, 4 + classes, 1)
        # Nearly every cell is background; starting there keeps the first steps from being spent on it.
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias[4:], -4.0)

    def forward(self, images: Tensor) -> Tensor:
        fine = self.fine(images - 0.5)
        cells: Tensor = self.head(self.merge(fine + self.coarse(fine)))
        return cells


def detection_loss(cells: Tensor, heat: Tensor, boxes: Tensor, counted: Tensor) -> Tensor:
    """Quality focal loss on the scores, and L1 on the boxes of the cells near a defect's centre.

    `heat` is the wanted score for each class, `boxes` the wanted first four channels,
    and `counted` is 0 where a crop cuts a defect, so that no answer is right.
    """
    logits = cells[:, 4:]
    entropy = functional.binary_cross_entropy_with_logits(logits, heat, reduction="none")
    # Without the floor a faint false score costs almost nothing, and many pass the threshold of 0.25.
    focus = (logits.sigmoid() - heat).square() + 0.1
    score_loss = (entropy * focus * counted).sum()
    # An error of one pixel costs a thin box more overlap than a wide one.
    centre_error = (cells[:, :2] - boxes[:, :2]).abs() / boxes[:, 2:].exp().sqrt()
    size_error = (cells[:, 2:4] - boxes[:, 2:]).abs()
    nearness = heat.amax(1, keepdim=True)
    box_loss = ((centre_error + size_error) * nearness / nearness.sum().clamp(min=1)).sum()
    return score_loss / len(cells) + box_loss


class _Yolov8Layout(nn.Module):
    """Gives (1, 4 + classes, cells). Only local peaks keep a score, so NMS at any overlap finds no twins."""

    def __init__(self, net: WaferNet, design: Design) -> None:
        super().__init__()
        self.net = net
        self.window = design.peak_window
        columns, rows = (torch.arange(side // STRIDE) + 0.5 for side in design.input_size)
        self.centres = torch.stack(torch.meshgrid(columns, rows, indexing="xy"))

    def forward(self, images: Tensor) -> Tensor:
        cells = self.net(images)
        logits = cells[:, 4:]
        best = functional.max_pool2d(logits.amax(1, keepdim=True), self.window, 1, self.window // 2)
        scores = logits.sigmoid() * (logits >= best).float()
        centres = (cells[:, :2] + self.centres) * STRIDE
        # The clamp keeps sizes finite on pictures unlike any wafer.
        sizes = cells[:, 2:4].clamp(-3, 4).exp() * STRIDE
        return torch.cat([centres, sizes, scores], 1).flatten(2)


def export(net: WaferNet, design: Design, labels: tuple[str, ...], path: Path) -> None:
    width, height = design.input_size
    exported = io.BytesIO()
    # The dynamo exporter starts at opset 18 and records source paths in the file.
    torch.onnx.export(
        _Yolov8Layout(net, design).eval(),
        (torch.zeros(1, 3, height, width),),
        exported,  # type: ignore[arg-type]
        input_names=["images"],
        output_names=["output0"],
        opset_version=OPSET,
        dynamo=False,
    )
    model = onnx.load_from_string(exported.getvalue())
    metadata = {
        "description": "Wafer-defect detector, trained on simulated images only",
        "names": repr(dict(enumerate(labels))),
        "imgsz": repr([height, width]),
        "stride": str(MAX_STRIDE),
        "task": "detect",
    }
    onnx.helper.set_model_props(model, metadata)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, path)
