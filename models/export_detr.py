"""Export facebook/detr-resnet-50 (Apache-2.0, trained on COCO) to ONNX, in edgeguard's `detr` layout.

    pip install torch torchvision transformers timm onnx
    python models/export_detr.py detr-resnet-50.onnx

Height and width stay dynamic, so one file can be several rungs: a smaller `input_size` is a lighter one.
"""

import argparse
from pathlib import Path

import onnx
import torch
from transformers import DetrForObjectDetection

MODEL = "facebook/detr-resnet-50"
# What the model's own preprocessing makes of a 4:3 picture.
DEFAULT_WIDTH, DEFAULT_HEIGHT = 1066, 800


class LogitsAndBoxes(torch.nn.Module):
    def __init__(self, detr: torch.nn.Module) -> None:
        super().__init__()
        self.detr = detr

    def forward(self, pixel_values: torch.Tensor, pixel_mask: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs = self.detr(pixel_values=pixel_values, pixel_mask=pixel_mask)
        return outputs.logits, outputs.pred_boxes


def export(destination: Path, model: str = MODEL) -> None:
    detr = DetrForObjectDetection.from_pretrained(model, attn_implementation="eager")
    # Traced with padding, or the attention mask could be left out of the graph as having no effect.
    mask = torch.ones(1, 256, 320, dtype=torch.int64)
    mask[:, 192:] = 0
    torch.onnx.export(
        LogitsAndBoxes(detr).eval(),
        (torch.zeros(1, 3, 256, 320), mask),
        str(destination),
        input_names=["pixel_values", "pixel_mask"],
        output_names=["logits", "pred_boxes"],
        dynamic_axes={
            "pixel_values": {0: "batch", 2: "height", 3: "width"},
            "pixel_mask": {0: "batch", 1: "height", 2: "width"},
            "logits": {0: "batch"},
            "pred_boxes": {0: "batch"},
        },
        opset_version=17,
        dynamo=False,
    )
    exported = onnx.load(destination)
    metadata = {
        "description": model,
        "task": "detect",
        "names": repr(dict(sorted(detr.config.id2label.items()))),
        "imgsz": repr([DEFAULT_HEIGHT, DEFAULT_WIDTH]),
    }
    onnx.helper.set_model_props(exported, metadata)
    onnx.save(exported, destination)


def main() -> None:
    parser = argparse.ArgumentParser(description="Export a DETR model to ONNX for edgeguard.")
    parser.add_argument("destination", type=Path, help="the ONNX file to write")
    parser.add_argument("--model", default=MODEL, help="a Hugging Face name or a folder (%(default)s)")
    arguments = parser.parse_args()
    arguments.destination.parent.mkdir(parents=True, exist_ok=True)
    export(arguments.destination, arguments.model)


if __name__ == "__main__":
    main()
