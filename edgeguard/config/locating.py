"""Finds a device's state folder even when its config is broken, which is when it is needed most."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from edgeguard.config.layers import MAX_LAYERS, beside, parse_toml, read_text
from edgeguard.config.loading import load_config
from edgeguard.config.schema import default_state_dir
from edgeguard.errors import UserError

_DEVICE_KEY = re.compile(r"(?m)^[ \t]*(?:device\.)?(id|state_dir|product|extends)[ \t]*=.*$")


class Home(NamedTuple):
    device: str
    state_dir: Path
    product: str | None = None
    cameras: tuple[str, ...] = ()


def locate(path: Path) -> Home:
    """Raises the config's own error if what is left of it leads to no folder that has been used."""
    try:
        config = load_config(path, needs_secrets=False).config
    except UserError:
        home = _salvage(path)
        if home is None or not os.path.isdir(home.state_dir):  # noqa: PTH112 - Path's may raise
            raise
        return home
    return Home(config.device.id, config.state_dir, config.device.product, tuple(config.cameras))


def _salvage(path: Path) -> Home | None:
    found: dict[str, str] = {}
    for _ in range(MAX_LAYERS):
        own: dict[str, str] = {}
        with suppress(UserError):
            for line in _DEVICE_KEY.finditer(read_text(path)):
                with suppress(UserError):
                    value = parse_toml(path, "value =" + line[0].partition("=")[2])["value"]
                    own.setdefault(line[1], str(value))
        if "state_dir" in own:
            own["state_dir"] = str(beside(path.absolute(), own["state_dir"]))
        found = own | found
        if "extends" not in own:
            break
        path = beside(path, own["extends"])
    if "state_dir" in found:
        return Home(found.get("id", "?"), Path(found["state_dir"]), found.get("product"))
    return Home(found["id"], default_state_dir(found["id"]), found.get("product")) if "id" in found else None
