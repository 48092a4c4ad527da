"""YOLOX: rows like YOLOv5's, one for each grid cell, with boxes still relative to their cell."""

import math

import numpy as np

from edgeguard.errors import ModelError
from edgeguard.inference.boxes import Array
from edgeguard.inference.layouts.base import Match, Signature
from edgeguard.inference.layouts.yolov5 import Yolov5
from edgeguard.inference.preprocess import Recipe
from edgeguard.modelspec import ModelSpec

STRIDES = (8, 16, 32)
# Sizes are logarithms. One above this is a size in pixels, from an export that decodes its own boxes.
MAX_LOG_SIZE = 16


class Yolox(Yolov5):
    name = "yolox"
    expects = "one output of (batch, cells at strides 8, 16 and 32, 5 + classes) with undecoded boxes"
    recipe = Recipe(fit="top_left", rgb=False, deviation=(1.0, 1.0, 1.0))

    def __init__(self, signature: Signature, spec: ModelSpec) -> None:
        super().__init__(signature, spec)
        width, height = signature.input_size
        levels = []
        for stride in STRIDES:
            y, x = np.indices((math.ceil(height / stride), math.ceil(width / stride))).reshape(2, -1)
            levels.append(np.stack((x, y, np.full_like(x, stride)), axis=1))
        self._grid = np.concatenate(levels)

    @staticmethod
    def match(signature: Signature) -> Match:
        cells, columns = signature.table_shape
        if signature.table_name is None or columns < 6 or cells != signature.cells(STRIDES):
            return Match.NO
        decoded = (signature.outputs[signature.table_name][..., 2:4] > MAX_LOG_SIZE).any()
        return Match.NO if decoded else Match.COUNT

    def _centres(self, boxes: Array, anchors: Array) -> Array:
        if (boxes[:, 2:] > MAX_LOG_SIZE).any():
            raise ModelError("its box sizes are not logarithms, as the yolox layout's are", "layout")
        cells, strides = self._grid[anchors, :2], self._grid[anchors, 2:]
        return np.concatenate(((boxes[:, :2] + cells) * strides, np.exp(boxes[:, 2:]) * strides), axis=1)
