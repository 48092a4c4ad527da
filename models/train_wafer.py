"""Train a wafer detector on the simulator: `python -m edgeguard_models.train_wafer heavy`."""

import argparse
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from edgeguard_models.wafer_net import STRIDE, Design, WaferNet, detection_loss, export
from numpy.typing import NDArray

from edgeguard_sim.wafer import LABELS, Defect, Image, Wafer

# Seeds below this one are kept for evaluation.
FIRST_TRAINING_SEED = 1_000_000
FRAMES_PER_WAFER = 14
# Other shapes stretch the scene, so the models meet some of those too.
CAMERA_SIZES = [(1280, 720)] * 5 + [(1920, 1080), (640, 360), (640, 480), (1280, 1024)]
LETTERBOX_GREY = (114, 114, 114)
BATCH = 16
LEARNING_RATE = 6e-3
# In a crop every cell sees an edge, so a model trained on crops alone raises false alarms in mid-frame.
# The last steps therefore add one whole frame each.
WHOLE_FRAME_SHARE = 0.25
WHOLE_FRAME_WEIGHT = 0.3

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Recipe:
    design: Design
    crop_px: int
    wafers: int
    steps: int


RECIPES = {
    "heavy": Recipe(Design((640, 384), (8, 24, 32, 48), 5), crop_px=128, wafers=300, steps=3600),
    "light": Recipe(Design((320, 192), (8, 16, 32, 32), 3), crop_px=96, wafers=300, steps=3200),
}


@dataclass(frozen=True)
class Crop:
    """All or part of a network input. `boxes` has a row of x1, y1, x2, y2 for each of the frame's defects."""

    pixels_bgr: Image
    boxes: Floats
    class_ids: list[int]


def letterbox(picture: Image, defects: list[Defect], size: tuple[int, int]) -> tuple[Image, Floats]:
    height, width = picture.shape[:2]
    scale = min(size[0] / width, size[1] / height)
    fitted = cv2.resize(picture, (round(width * scale), round(height * scale)))
    spare_x, spare_y = size[0] - fitted.shape[1], size[1] - fitted.shape[0]
    left, top = spare_x // 2, spare_y // 2
    borders = (top, spare_y - top, left, spare_x - left)
    padded = cv2.copyMakeBorder(fitted, *borders, cv2.BORDER_CONSTANT, value=LETTERBOX_GREY)
    boxes = np.reshape([defect.box for defect in defects], (-1, 4)) * scale + (left, top, left, top)
    return np.asarray(padded, np.uint8), boxes.astype(np.float32)


def degraded(picture: Image, rng: np.random.Generator) -> Image:
    """Other lighting, and sometimes the losses of a compressed stream."""
    changed = cv2.convertScaleAbs(picture, alpha=rng.uniform(0.6, 1.25))
    if rng.random() < 0.15:
        jpeg = cv2.imencode(".jpg", changed, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 90))])[1]
        return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), np.uint8)
    return np.asarray(changed, np.uint8)


def cut(frame: Crop, side: int, rng: np.random.Generator) -> Iterator[Crop]:
    """One crop round each defect, and one from anywhere."""
    size = np.array(frame.pixels_bgr.shape[1::-1])
    corners = [rng.uniform(box[2:] - side, box[:2]) for box in frame.boxes]
    for corner in [*corners, rng.uniform(0, size) - side / 2]:
        left, top = corner.clip(0, size - side).astype(int)
        pixels = frame.pixels_bgr[top : top + side, left : left + side].copy()
        yield Crop(pixels, frame.boxes - (left, top, left, top), frame.class_ids)


def simulate(recipe: Recipe, rng: np.random.Generator) -> tuple[list[Crop], list[Crop]]:
    """The crops of every frame, and the first two frames of each wafer whole."""
    crops: list[Crop] = []
    whole_frames = []
    for seed in range(FIRST_TRAINING_SEED, FIRST_TRAINING_SEED + recipe.wafers):
        wafer = Wafer(seed, *CAMERA_SIZES[seed % len(CAMERA_SIZES)], defect_rate=1)
        for index in range(FRAMES_PER_WAFER):
            defects = wafer.defects(index)
            image, boxes = letterbox(degraded(wafer.picture(index), rng), defects, recipe.design.input_size)
            frame = Crop(image, boxes, [defect.class_id for defect in defects])
            crops.extend(cut(frame, recipe.crop_px, rng))
            if index < 2:
                whole_frames.append(frame)
    return crops, whole_frames


def flipped(crop: Crop, rng: np.random.Generator) -> Crop:
    pixels, boxes = crop.pixels_bgr, crop.boxes.copy()
    for axis in (0, 1):
        if rng.random() < 0.5:
            pixels = np.asarray(cv2.flip(pixels, 1 - axis), np.uint8)
            boxes[:, [axis, axis + 2]] = pixels.shape[1 - axis] - boxes[:, [axis + 2, axis]]
    return Crop(pixels, boxes, crop.class_ids)


def targets(crop: Crop) -> tuple[Floats, Floats, Floats]:
    """The `heat`, `boxes` and `counted` of `detection_loss`."""
    rows, columns = (side // STRIDE for side in crop.pixels_bgr.shape[:2])
    heat = np.zeros((len(LABELS), rows, columns), np.float32)
    boxes = np.zeros((4, rows, columns), np.float32)
    counted = np.ones((1, rows, columns), np.float32)
    cell_centres = np.mgrid[:rows, :columns][::-1] + 0.5
    for box, class_id in zip(crop.boxes[..., None, None] / STRIDE, crop.class_ids, strict=True):
        size, offset = box[2:] - box[:2], (box[:2] + box[2:]) / 2 - cell_centres
        if box.min() < -0.25 or box[2] > columns + 0.25 or box[3] > rows + 0.25:
            counted[0, (np.abs(offset) < size / 2 + 0.5).all(axis=0)] = 0
            continue
        bell = np.exp(-0.5 * np.square(offset / np.clip(size / 6, 0.5, 1.0)).sum(axis=0))
        bell /= bell.max()
        near = bell > np.maximum(heat.max(axis=0), 0.05)
        heat[class_id, near] = bell[near]
        boxes[:2, near] = offset[:, near]
        boxes[2:, near] = np.log(size[:, 0])
    return heat, boxes, counted


def batch_loss(net: WaferNet, pool: list[Crop], count: int, rng: np.random.Generator) -> torch.Tensor:
    batch = [flipped(pool[index], rng) for index in rng.integers(len(pool), size=count)]
    rgb = np.stack([cv2.cvtColor(crop.pixels_bgr, cv2.COLOR_BGR2RGB) for crop in batch])
    wanted = (torch.from_numpy(np.stack(part)) for part in zip(*map(targets, batch), strict=True))
    return detection_loss(net(torch.from_numpy(rgb).permute(0, 3, 1, 2) / 255), *wanted)


def train(recipe: Recipe, steps: int, seed: int) -> WaferNet:
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    crops, whole_frames = simulate(recipe, rng)
    net = WaferNet(recipe.design, len(LABELS))
    optimiser = torch.optim.AdamW(net.parameters(), weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, total_steps=steps, pct_start=0.1)
    losses = []
    for step in range(1, steps + 1):
        loss = batch_loss(net, crops, BATCH, rng)
        if step > steps * (1 - WHOLE_FRAME_SHARE):
            # One frame gives poor batch statistics, so they stay frozen from here on.
            net.eval()
            loss = loss + WHOLE_FRAME_WEIGHT * batch_loss(net, whole_frames, 1, rng)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(net.parameters(), 5.0)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % math.ceil(steps / 20) == 0:
            print(f"step {step}: loss {np.mean(losses):.3f}, {time.process_time():.0f} s of CPU", flush=True)
            losses.clear()
    return net


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=RECIPES)
    parser.add_argument("--steps", type=int, help="default: the recipe's")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path, default=Path(__file__).parent, help="where the file goes")
    args = parser.parse_args()
    if not args.folder.is_dir():
        parser.error(f"{args.folder} is not a folder")
    # One thread makes a run repeatable.
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    recipe = RECIPES[args.model]
    net = train(recipe, args.steps or recipe.steps, args.seed)
    export(net, recipe.design, LABELS, args.folder / f"wafer_{args.model}.onnx")


if __name__ == "__main__":
    main()
