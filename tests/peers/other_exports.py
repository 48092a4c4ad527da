"""Exports from timm, `transformers` and RF-DETR. Only ResNet-18 is trained; the rest are random."""

from functools import cache

from peers.exports import exported, patchwork

SIGMOID_DETRS = ("rt_detr", "conditional_detr")
SIDE = 256


@cache
def resnet18():
    import timm

    return timm.create_model("resnet18.a1_in1k", pretrained=True).eval()


def resnet18_export():
    import torch

    blank = torch.zeros(1, 3, 224, 224)
    return exported("resnet18", lambda made: torch.onnx.export(resnet18(), (blank,), made, dynamo=False))


def sigmoid_detr(family):
    """A small model of the family with three classes, and the family's own image processor."""
    import torch
    import transformers

    torch.manual_seed(0)
    size = {"height": SIDE, "width": SIDE}
    small = {"num_labels": 3, "num_queries": 50, "encoder_layers": 1, "decoder_layers": 2}
    backbone = {"depths": [1, 1, 1, 1], "layer_type": "basic", "hidden_sizes": [64, 128, 256, 512]}
    if family == "rt_detr":
        stages = transformers.RTDetrResNetConfig(out_indices=[2, 3, 4], **backbone)
        small["encoder_in_channels"] = [128, 256, 512]
        processor = transformers.RTDetrImageProcessor(size=size)
    else:
        stages = transformers.ResNetConfig(out_indices=[2, 3, 4], **backbone)
        name = "".join(word.title() for word in family.split("_"))
        processor = getattr(transformers, f"{name}ImageProcessor")(size=size)
    config = transformers.AutoConfig.for_model(family, backbone_config=stages, **small)
    model = transformers.AutoModelForObjectDetection.from_config(config, attn_implementation="eager")
    pixels = processor([patchwork(SIDE, SIDE, seed) for seed in range(2)], return_tensors="pt").pixel_values
    _settle(model, pixels, ("class_embed", "class_labels_classifier"), ("bbox_embed", "bbox_predictor"))
    return model, processor


def sigmoid_detr_export(family):
    import torch

    def export(made):
        model = sigmoid_detr(family)[0]

        class LogitsAndBoxes(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.model = model

            def forward(self, pixel_values):
                outputs = self.model(pixel_values=pixel_values)
                return outputs.logits, outputs.pred_boxes

        names = {"input_names": ["pixel_values"], "output_names": ["logits", "pred_boxes"]}
        blank = torch.zeros(1, 3, SIDE, SIDE)
        torch.onnx.export(LogitsAndBoxes().eval(), (blank,), made, opset_version=17, dynamo=False, **names)

    return exported(family, export)


@cache
def rfdetr():
    import torch
    from rfdetr import RFDETRNano

    torch.manual_seed(0)
    return RFDETRNano(pretrain_weights=None, num_classes=3, resolution=SIDE + 64, device="cpu")


def rfdetr_export():
    return exported("rfdetr", lambda made: rfdetr().export(made.parent / "own", verbose=False).replace(made))


def _settle(model, pixels, class_heads, box_heads):
    """Fresh heads give every query the same answer. A trained one gives most queries low scores."""
    import torch

    with torch.no_grad():
        for name, module in model.named_modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
                module.train()
            elif isinstance(module, torch.nn.Linear) and any(head in name for head in box_heads):
                module.weight.normal_(std=0.05)
            elif isinstance(module, torch.nn.Linear) and any(head in name for head in class_heads):
                module.weight.normal_(std=0.05)
                module.bias.fill_(-3)
        model.training = False
        model(pixel_values=pixels)
    model.eval()
