"""Reads a config, and says where and why it is wrong."""

import difflib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from edgeguard.config.fields import LoadContext, Table
from edgeguard.config.layers import KeyPath, Layer, merge, read_layers, read_text, value_at
from edgeguard.config.layers import dotted as dotted
from edgeguard.config.outline import subtables, tables
from edgeguard.config.products import PRODUCT_TABLES, product_names, tables_for, with_product
from edgeguard.config.release import Release, release_in_use, with_release
from edgeguard.config.schema import Config, DeviceConfig, default_state_dir
from edgeguard.errors import UserError

_MAX_PROBLEMS_SHOWN = 10
_TYPE_WORDS = {
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "string_type": "text",
    "list_type": "a list",
    "dict_type": "a table",
    "model_type": "a table",
    "tuple_type": "a list",
}
# By the kind of error: the quoted text that would be right without its quotes.
_RIGHT_WITHOUT_QUOTES = {
    "int_type": re.compile(r"[+-]?\d+"),
    "float_type": re.compile(r"[+-]?\d+(\.\d+)?"),
    "bool_type": re.compile(r"(?i)true|false"),
}


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    config: Config
    layers: Sequence[Layer]
    # The whole config under each product. `config` is one of them, if there are any.
    products: Mapping[str, Config] = field(default_factory=dict)
    # With one, it is the second of the layers.
    release: Release | None = None

    @property
    def product(self) -> str | None:
        """None without `[products]`, where `device.product` is only a name."""
        return self.config.device.product if self.products else None

    def for_product(self, name: str) -> "ConfigFile":
        return replace(self, config=self.products[name])

    def every_product(self) -> list["ConfigFile"]:
        """Without `[products]`, only this."""
        return [self.for_product(name) for name in self.products] or [self]

    def problem(self, key: KeyPath, cause: str) -> str:
        return _problem(with_product(self.layers, self.product), key, cause)

    def model_problem(self, rung: int, setting: str, cause: str) -> str:
        if setting == "path" and self.config.models[rung].path is None:
            setting = "detector"
        return self.problem(
            ("inference", setting) if setting == "provider" else ("models", rung, setting), cause
        )


def load_config(
    path: Path,
    *,
    needs_secrets: bool = True,
    read: Callable[[Path], str] = read_text,
    release: Release | Literal["in_use"] | None = "in_use",
    state_dir: Path | None = None,
) -> ConfigFile:
    """`state_dir` is where a stored revision was found, which may have moved since it ran."""
    layers = read_layers(path, read)
    context = LoadContext(path.absolute().parent, needs_secrets)
    stated = _state_dir(layers, context)
    home, moved_to = state_dir or stated, None if state_dir == stated else state_dir
    if release == "in_use":
        release = release_in_use(home, takes_releases="releases" in merge(layers)) if home else None
    if release is not None and home is not None:
        layers = with_release(layers, release, home)
    products = {name: _validate(layers, name, context, moved_to) for name in product_names(layers)}
    if not products:
        return ConfigFile(path, _validate(layers, None, context, moved_to), layers, release=release)
    first = value_at(merge(layers), ("device", "product")) or next(iter(products))
    if not isinstance(first, str) or first not in products:
        raise UserError(_problem(layers, ("device", "product"), f"should be one of {', '.join(products)}"))
    return ConfigFile(path, products[first], layers, products, release)


def _state_dir(layers: Sequence[Layer], context: LoadContext) -> Path | None:
    try:
        device = DeviceConfig.model_validate(merge(layers).get("device"), context=context)
    except ValidationError:
        return None
    return device.state_dir or default_state_dir(device.id)


def _validate(
    layers: Sequence[Layer], product: str | None, context: LoadContext, state_dir: Path | None
) -> Config:
    whole = tables_for(layers, product)
    if state_dir is not None and isinstance(whole.get("device"), dict):
        whole["device"]["state_dir"] = str(state_dir)
    try:
        return Config.model_validate(whole, context=context)
    except ValidationError as error:
        # A typo makes one key unknown and another missing; the unknown one says more.
        found = sorted(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        stack = with_product(layers, product)
        problems = [_problem(stack, each["loc"], _cause(each, stack)) for each in found[:_MAX_PROBLEMS_SHOWN]]
        raise UserError("\n".join(problems)) from None


def origin(layers: Sequence[Layer], key: KeyPath) -> str | None:
    """The file and line that state this key."""
    for layer in layers:
        if layer.states(key):
            line = layer.line_of(key)
            return f"{layer.path}, line {line}" if line else str(layer.path)
        if key[0] == "models" and layer.states(key[:1]):
            break  # its list replaces those of the files that it extends
    return None


def _problem(layers: Sequence[Layer], key: KeyPath, cause: str) -> str:
    key = [part for part in key if part != "[key]"]
    nearest = filter(None, (origin(layers, key[:depth]) for depth in range(len(key), 0, -1)))
    prefix = next((layer.prefix for layer in layers if layer.states(key)), ())
    return f"{next(nearest, layers[0].path)}: {dotted([*prefix, *key])}: {cause}"


def _cause(error: ErrorDetails, layers: Sequence[Layer]) -> str:
    kind, key = error["type"], error["loc"]
    if kind == "extra_forbidden" and key[0] == "products":
        return f"unknown key; a product has a number, and may change {', '.join(PRODUCT_TABLES)}"
    if kind == "extra_forbidden":
        return f"unknown key; {_hint(key, layers)}"
    if kind == "missing":
        return "is required"
    if kind == "list_type" and key == ("models",) and isinstance(error["input"], dict):
        return "each model is a [[models]] table, with double brackets"
    if kind == "model_type" and len(key) == 2 and key[0] == "cameras":
        return "each camera is a table with a name, such as [cameras.top]"
    if kind in _TYPE_WORDS:
        return f"should be {_TYPE_WORDS[kind]}{_type_hint(kind, error['input'])}"
    return error["msg"].removeprefix("Value error, ").removeprefix("Input ")


def _type_hint(kind: str, value: object) -> str:
    if isinstance(value, dict | list):
        return f", not a {'table' if isinstance(value, dict) else 'list'}"
    if kind in _RIGHT_WITHOUT_QUOTES and isinstance(value, str):
        return ", without quotes" if _RIGHT_WITHOUT_QUOTES[kind].fullmatch(value.strip()) else ""
    if kind == "list_type":
        return ", in square brackets"
    return ", in quotes" if kind == "string_type" else ""


def _hint(key: KeyPath, layers: Sequence[Layer]) -> str:
    name, valid = str(key[-1]).lower()[:100], _keys_of_table(key[:-1])
    # A key that the file has already cannot be the one that was meant, unless it is a list of tables.
    unused = [
        each for each in valid if each in ("cameras", "models") or not layers[0].states((*key[:-1], each))
    ]
    homes = [header for header, table in tables() if name in _keys(table)]
    # A real key under the wrong header is more likely that than a typo, unless the typo is a near one.
    if nearest := difflib.get_close_matches(name, unused, n=1, cutoff=0.8 if homes else 0.72):
        return f'did you mean "{nearest[0]}"?'
    # The same letters in another order, or the same word with more or less around it.
    alike = [
        each
        for each in unused
        if sorted(each) == sorted(name) or name in each.split("_") or each in name.split("_")
    ]
    if len(alike) == 1 and not homes:
        return f'did you mean "{alike[0]}"?'
    if homes:
        return f"it belongs {' or '.join(f'under {header}' if header else 'at the top' for header in homes)}"
    return f"use {', '.join(valid)}"


def _keys(table: type[Table]) -> list[str]:
    fields = sorted(table.model_fields.items(), key=lambda each: not each[1].is_required())
    return [info.alias or name for name, info in fields]


def _keys_of_table(key: KeyPath) -> list[str]:
    table: type[Table] = Config
    for part in key:
        table = subtables(table).get(str(part), table)  # a camera's name or a model's number leads nowhere
    return _keys(table)
