"""Reads a config file, and says where and why it is wrong."""

import difflib
import hashlib
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from edgeguard.config.fields import LoadContext
from edgeguard.config.schema import Config
from edgeguard.errors import UserError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_CONFIG_BYTES = 128 * 1024
_MAX_PROBLEMS_SHOWN = 10
_MAX_LINES_TRIED = 70
_TYPE_WORDS = {
    "int_type": "a whole number, without quotes",
    "float_type": "a number, without quotes",
    "bool_type": "true or false, without quotes",
    "string_type": "text, in quotes",
    "list_type": "a list",
    "dict_type": "a table",
    "model_type": "a table",
}

KeyPath = Sequence[str | int]


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    config: Config
    text: str = field(repr=False)

    @property
    def revision(self) -> str:
        """Names the file's content, whatever its line endings."""
        return hashlib.sha256("\n".join(self.text.splitlines()).encode()).hexdigest()[:12]

    def problem(self, key: KeyPath, cause: str) -> str:
        return _problem(self.path, self.text, key, cause)

    def model_problem(self, rung: int, setting: str, cause: str) -> str:
        if setting == "path" and self.config.models[rung].path is None:
            setting = "detector"
        return self.problem(
            ("inference", setting) if setting == "provider" else ("models", rung, setting), cause
        )


def load_config(path: Path, *, needs_secrets: bool = True) -> ConfigFile:
    text = _read(path)
    try:
        tables = tomllib.loads(text)
    except ValueError as error:
        raise UserError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise UserError(f"{path}: not valid TOML: it is nested too deeply") from None
    try:
        config = Config.model_validate(tables, context=LoadContext(path.absolute().parent, needs_secrets))
    except ValidationError as error:
        # A typo makes one key unknown and another missing; the unknown one says more.
        found = sorted(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        problems = [_problem(path, text, each["loc"], _cause(each)) for each in found[:_MAX_PROBLEMS_SHOWN]]
        raise UserError("\n".join(problems)) from None
    return ConfigFile(path, config, text)


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
        if len(content) > MAX_CONFIG_BYTES:
            raise UserError(f"{path}: a config file may be {MAX_CONFIG_BYTES // 1024} KiB at most")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise UserError(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: is not UTF-8 text; save it with the encoding UTF-8") from None


def _cause(error: ErrorDetails) -> str:
    kind, key = error["type"], error["loc"]
    if kind == "extra_forbidden":
        valid = _keys_of_table(key[:-1])
        nearest = difflib.get_close_matches(str(key[-1]).lower(), valid, n=1, cutoff=0.5)
        return (
            f'unknown key; did you mean "{nearest[0]}"?'
            if nearest
            else f"unknown key; use {', '.join(valid)}"
        )
    if kind == "missing":
        return "is required"
    if kind == "list_type" and key == ("models",):
        return "each model is a [[models]] table, with double brackets"
    if kind == "model_type" and len(key) == 2 and key[0] == "cameras":
        return "each camera is a table with a name, such as [cameras.top]"
    if kind in _TYPE_WORDS:
        return f"should be {_TYPE_WORDS[kind]}"
    return error["msg"].removeprefix("Value error, ").removeprefix("Input ")


def _keys_of_table(key: KeyPath) -> list[str]:
    table: Any = Config
    for part in key:
        for name, info in table.model_fields.items():
            if (info.alias or name) == part:
                kinds = (*get_args(info.annotation), info.annotation)
                table = next(kind for kind in kinds if hasattr(kind, "model_fields"))
                break
    return [info.alias or name for name, info in table.model_fields.items()]


def _problem(path: Path, text: str, key: KeyPath, cause: str) -> str:
    key = [part for part in key if part != "[key]"]
    name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).removeprefix(".")
    lines = text.split("\n")
    line = next(filter(None, (_line_of(lines, key[:depth]) for depth in range(len(key), 0, -1))), None)
    return f"{path}, line {line}: {name}: {cause}" if line else f"{path}: {name}: {cause}"


def _line_of(lines: list[str], key: KeyPath) -> int | None:
    """tomllib keeps no positions, so find the shortest start of the file that holds the key."""
    word = next(part for part in reversed(key) if isinstance(part, str))
    numbers = [n for n, line in enumerate(lines, 1) if word in line and not line.lstrip().startswith("#")]
    for number in numbers[:_MAX_LINES_TRIED]:
        line = lines[number - 1]
        # The second form stands in for a value that goes on over more lines.
        for last in (line, f"{line.partition('=')[0]}= 0"):
            with suppress(ValueError, LookupError, TypeError):
                value: Any = tomllib.loads("\n".join([*lines[: number - 1], last, ""]))
                for part in key:
                    value = value[part]
                return number
    return None
