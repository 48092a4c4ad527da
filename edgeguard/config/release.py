"""A release on a device: one more layer, between the site's files and the device's own."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from edgeguard.config.fields import FilePath, Table
from edgeguard.config.layers import KeyPath, Layer, dotted, parse_toml, stated_paths
from edgeguard.config.models import ModelConfig
from edgeguard.config.products import product_names
from edgeguard.config.quality import QualityConfig
from edgeguard.config.view import Rectangle, RuleConfig
from edgeguard.errors import UserError
from edgeguard.text.sentences import say

FOLDER = "releases"
LAYER_FILE = "release.toml"
# A copy of what the history says, for commands, and for a start that finds the history damaged.
IN_USE_FILE = f"{FOLDER}/in_use.json"


@dataclass(frozen=True)
class Release:
    serial: int
    name: str  # of its folder: the serial, and a hash of its manifest
    text: str
    is_stricter: bool = False
    # What this device found for its models, by product and name. None until they have been loaded.
    pins: Mapping[str, Mapping[str, Any]] | None = None
    # The lock file at that time. One that is written later knows better.
    lock_sha256: str | None = None
    version: Literal[1] = 1


RELEASE = TypeAdapter[Release | None](Release | None)


class _Camera(Table):
    region: Rectangle | None = None
    ignore: list[Rectangle] | None = None
    rules: dict[str, RuleConfig] | None = None
    samples: FilePath | None = None


class _Settings(Table):
    cameras: dict[str, _Camera] | None = None
    models: list[ModelConfig] | None = None
    quality: QualityConfig | None = None


class _Allowed(_Settings):
    """No key here runs a program or names an address, and no other is let in."""

    version: Literal[1] = 1
    products: dict[str, _Settings] | None = None


def release_in_use(state_dir: Path, *, takes_releases: bool = True) -> Release | None:
    try:
        return RELEASE.validate_json((state_dir / IN_USE_FILE).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except PermissionError:
        if not takes_releases:  # Then anyone may check the config, without the state folder.
            return None
        raise UserError(
            f"you may not read {state_dir / IN_USE_FILE}, which names the release in use; use sudo"
        ) from None
    except (OSError, ValueError):
        raise UserError(f"{state_dir / IN_USE_FILE} is damaged; the service writes it again") from None


def require_allowed_keys(layer: Layer) -> None:
    try:
        allowed = _Allowed.model_validate(layer.tables)
    except ValidationError as error:
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        if first["type"] == "extra_forbidden":
            raise UserError(say("releases.forbidden_key", key=dotted(first["loc"])[:200])) from None
        raise UserError(f"{dotted(first['loc'])}: {first['msg'].removeprefix('Value error, ')}") from None
    for settings in (allowed, *(allowed.products or {}).values()):
        for place, model in enumerate(settings.models or ()):
            if model.detector is not None:
                raise UserError(say("releases.forbidden_key", key=f"models[{place}].detector"))


def require_inside(name: str) -> None:
    if name.startswith("~") or "\0" in name or {"", ".", ".."} & set(name.split("/")):
        raise UserError(say("releases.path_leaves", path=name[:200]))


def layer_of(release: Release, state_dir: Path) -> Layer:
    path = state_dir / FOLDER / release.name / LAYER_FILE
    layer = Layer(path, release.text, parse_toml(path, release.text))
    require_allowed_keys(layer)
    for table, key in stated_paths(layer.tables):
        require_inside(table[key[-1]])
    return layer


def with_release(layers: Sequence[Layer], release: Release, state_dir: Path) -> list[Layer]:
    """Otherwise the status would name a release whose models or rules are not the ones that judge."""
    own, layer, products = layers[0], layer_of(release, state_dir), product_names(layers)
    if unknown := set(product_names([layer])) - set(products):
        raise UserError(say("releases.unknown_product", product=min(unknown)))
    for key in _keys(layer.tables, ()):
        for rival in filter(own.states, [key, *(("products", name, *key) for name in products)]):
            names = {"file": str(own.path), "key": dotted(rival)}
            raise UserError(say("releases.overridden", serial=release.serial, **names))
        # A product's own table comes first, in whichever file it stands.
        for site, name in itertools.product(layers[1:], products):
            if site.states(rival := ("products", name, *key)) and not layer.states(rival):
                names = {"file": str(site.path), "key": dotted(rival)}
                raise UserError(say("releases.overridden", serial=release.serial, **names))
    return [own, layer, *layers[1:]]


def _keys(tables: Mapping[str, Any], above: tuple[str, ...]) -> Iterator[KeyPath]:
    """Those that another layer would replace whole."""
    for name, value in tables.items():
        key = (*above, name)
        if isinstance(value, dict) and len(key) < (6 if key[0] == "products" else 4):
            yield from _keys(value, key)
        elif key != ("version",):
            yield key
