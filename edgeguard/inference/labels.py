"""Class names, from the config, a text file or a model's metadata."""

import ast
from collections.abc import Mapping
from pathlib import Path

from edgeguard.errors import ModelError

MAX_LABELS_BYTES = 1 << 20


def configured_labels(setting: Path | tuple[str, ...] | None) -> tuple[str, ...] | None:
    if isinstance(setting, Path):
        return _read_file(setting)
    return tuple(setting) if setting else None


def _read_file(path: Path) -> tuple[str, ...]:
    def refuse(cause: str) -> ModelError:
        return ModelError(f"the labels file {path} {cause}", "labels")

    if not path.is_file():
        raise refuse("is not a file" if path.exists() else "does not exist")
    try:
        if path.stat().st_size > MAX_LABELS_BYTES:
            raise refuse("is over 1 MiB; it should hold one class name a line")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise refuse(f"cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise refuse("is not UTF-8 text; save it as UTF-8") from error
    names = tuple(line.strip() for line in text.strip().splitlines())
    if not names:
        raise refuse("is empty")
    if "" in names:
        # Skipping the line and counting it would give the classes after it different names.
        raise refuse(f"has an empty line after {names[names.index('') - 1]!r}; remove it or name that class")
    return names


def metadata_labels(metadata: Mapping[str, str]) -> tuple[str, ...] | None:
    """Read `names`: a list, or a mapping from class id to name, written as a Python literal."""
    text = metadata.get("names", "").strip()
    if not text:
        return None
    unusable = ModelError("its `names` metadata is not a list of class names; set `labels`", "labels")
    if len(text) > MAX_LABELS_BYTES:
        raise unusable
    try:
        names = ast.literal_eval(text)
        if isinstance(names, dict):
            by_id = {int(class_id): name for class_id, name in names.items()}
            names = [by_id[class_id] for class_id in range(len(by_id))]
    except (ValueError, SyntaxError, TypeError, KeyError, MemoryError, RecursionError) as error:
        raise unusable from error
    if not isinstance(names, list | tuple):
        raise unusable
    return tuple(str(name) for name in names) or None
