"""Which files are images, and their order."""

import os
import re
from pathlib import Path

IMAGE_SUFFIXES = (
    *(".bmp", ".dib", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".pnm", ".ppm"),
    *(".tif", ".tiff", ".webp"),
)
MAX_IMAGES = 200_000


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(".")


def natural_order(name: str) -> list[str]:
    """A sort key that puts 2.png before 10.png."""
    return [part.zfill(30) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def list_images(folder: Path, *, subfolders: bool = False) -> list[str]:
    """The images' paths from `folder`, in natural order. Hidden files and folders are left out."""
    names: list[str] = []
    unlisted = [""]
    while unlisted:
        prefix = unlisted.pop()
        with os.scandir(folder / prefix) as entries:
            for entry in entries:
                if is_image_name(entry.name) and entry.is_file():
                    names.append(prefix + entry.name)
                elif subfolders and not entry.name.startswith(".") and entry.is_dir(follow_symlinks=False):
                    unlisted.append(f"{prefix}{entry.name}/")
                if len(names) > MAX_IMAGES:
                    raise OSError(f"it holds more than {MAX_IMAGES} images; move old ones away")
    return sorted(names, key=natural_order)
