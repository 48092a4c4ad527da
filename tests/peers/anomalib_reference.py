"""PatchCore and PaDiM, fitted and exported by anomalib on Magnetic-tile, and anomalib's own answers."""

import json
import random
import shutil

from peers.exports import CACHE, exported, fetched

# PatchCore keeps anomalib's default, a dynamic input. PaDiM's is fixed.
INPUT_SIZES = {"patchcore": None, "padim": (256, 256)}


def pictures():
    """Pictures to fit on, good and bad ones to set the threshold with, and 200 that are used for neither."""
    root = fetched("Magnetic-tile", "github.com/abin24/Magnetic-tile-defect-datasets.")
    good = sorted(root.glob("MT_Free/Imgs/*.jpg"))
    bad = sorted(set(root.glob("MT_*/Imgs/*.jpg")) - set(good))
    for each in (good, bad):
        random.Random(0).shuffle(each)
    return {"fit": good[:48], "good": good[48:68], "bad": bad[:20], "unseen": good[68:168] + bad[20:120]}


def fitted(name):
    """The export's path, and anomalib's score and verdict for each unseen picture, by its file name."""
    path = exported(name, lambda made: _fit_and_export(name, made))
    return path, json.loads((CACHE / f"{name}.json").read_text())


def _fit_and_export(name, destination):
    import onnx
    import torch
    from anomalib.data import Folder, PredictDataset
    from anomalib.engine import Engine
    from anomalib.models import Padim, Patchcore

    root = destination.parent
    for part, paths in pictures().items():
        (root / part).mkdir()
        for path in paths:
            shutil.copy(path, root / part)
    (root / "mask").mkdir()
    for path in pictures()["bad"]:
        shutil.copy(path.with_suffix(".png"), root / "mask")
    data = Folder(
        "tile", "fit", root, "bad", "good", "mask", num_workers=0, val_split_mode="same_as_test", seed=0
    )
    torch.manual_seed(0)
    quiet = {"backbone": "resnet18", "visualizer": False, "evaluator": False}
    model = Padim(**quiet) if name == "padim" else Patchcore(coreset_sampling_ratio=0.01, **quiet)
    engine = Engine(default_root_dir=root / "runs", logger=False, enable_progress_bar=False)
    engine.fit(model, datamodule=data)
    answers = {
        item.image_path.rpartition("/")[2]: (float(item.pred_score), bool(item.pred_label))
        for batch in engine.predict(model, dataset=PredictDataset(root / "unseen"))
        for item in batch
    }
    (CACHE / f"{name}.json").write_text(json.dumps(answers))
    # The weights come in a side file, and only one file is kept.
    onnx.save(onnx.load(engine.export(model, "onnx", root, input_size=INPUT_SIZES[name])), destination)
