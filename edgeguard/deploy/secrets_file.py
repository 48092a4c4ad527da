"""secrets.env, in systemd's format: the values of `${NAME}` in the config."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from edgeguard.config.layers import merge
from edgeguard.config.loading import ConfigFile

_HEADING = """# The service's environment: a line such as NAME='value' for each ${NAME} in the config.
# After a change: systemctl restart edgeguard
"""
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(\w+)[ \t]*=[ \t]*(?:'([^']*)'|"((?:\\.|[^"\\])*)"|((?:\\.|[^\\\n])*))""", re.M | re.S
)


def names_used(file: ConfigFile) -> list[str]:
    return sorted(set(re.findall(r"\$\{(\w+)\}", json.dumps(merge(file.layers), default=str))))


def read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="surrogateescape")
    except (FileNotFoundError, PermissionError):
        return ""


def parse(text: str) -> dict[str, str]:
    return {
        name: literal or _unescape(quoted, r'["\\`$\n]') or _unescape(bare.rstrip(), ".")
        for name, literal, quoted, bare in _ASSIGNMENT.findall(text)
    }


def completed(text: str, names: Iterable[str], environment: Mapping[str, str]) -> str:
    """Adds each absent name: with its value in the environment, or as a comment to fill in."""
    known, text = parse(text), text or _HEADING
    for name in names:
        if name not in known and name in environment:
            escaped = re.sub(r'["\\`$]', r"\\\g<0>", environment[name])
            text = f'{text.rstrip()}\n{name}="{escaped}"\n'
        elif name not in known and f"#{name}=" not in text:
            text = f"{text.rstrip()}\n#{name}=''\n"
    return text


def lend_to_this_process(path: Path) -> None:
    """What the shell has set stays."""
    for name, value in parse(read(path)).items():
        os.environ.setdefault(name, value)


def _unescape(text: str, escapable: str) -> str:
    return re.sub(rf"(?s)\\({escapable})", lambda match: match[1].strip("\n"), text)
