"""The kinds of value that config tables are made of."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    WithJsonSchema,
)

from edgeguard.text.redaction import remember_secrets, secrets_in
from edgeguard.text.units import parse_duration_s, parse_size_bytes

_PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
_WITH_UNIT = r"^(\s*[\d.]+\s*[A-Za-z]+)+\s*$"
# Other variables hold addresses and paths, which messages must still show.
_SECRET_NAME = re.compile(r"(?i)pass|pwd?(?![a-z])|key|token|secret|auth")
_URL_LOGIN = re.compile(r"://[^\s/]*@")


@dataclass(frozen=True)
class LoadContext:
    folder: Path
    # Commands that open no camera or broker work in a shell that lacks the service's secrets.
    needs_secrets: bool


class Table(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, validate_default=True, allow_inf_nan=False
    )


def default(text: str, description: str, **extra: Any) -> Any:
    """A default that is written as a user would write it, unit and all."""
    return Field(default=text, description=description, **extra)


def optional_table() -> Any:
    """A table that may be left out, giving all its defaults."""
    return Field(default_factory=dict)


def resolve_path(value: object, info: ValidationInfo) -> Path:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError("should be a path, in quotes")
    folder = info.context.folder if info.context else Path.cwd()
    return folder / os.path.expanduser(value)  # noqa: PTH111 - Path's raises on an unknown user


def _literal_path(value: object, info: ValidationInfo) -> Path:
    """Taken as it stands, `${HOME}/state` would quietly become a folder of that name."""
    if isinstance(value, str) and (placeholder := _PLACEHOLDER.search(value)):
        raise ValueError(f"{placeholder[0]} is not read in a path; write the path out")
    return resolve_path(value, info)


def is_unexpanded(text: str, info: ValidationInfo) -> bool:
    """A command that needs no secrets leaves `${NAME}` as it is, and so cannot judge the value."""
    return bool(info.context and not info.context.needs_secrets and _PLACEHOLDER.search(text))


def _expand(text: str, info: ValidationInfo) -> str:
    login = _URL_LOGIN.search(text)

    def value_of(match: re.Match[str]) -> str:
        value = os.environ.get(match[1])
        if value is None:
            if info.context and not info.context.needs_secrets:
                return match[0]
            raise ValueError(f"the environment variable {match[1]} is not set")
        if _SECRET_NAME.search(match[1]):
            remember_secrets([value])
        in_login = login is not None and login.start() < match.start() < login.end()
        # "@" or "/" in a password would end the login early. Escapes that are there already stay.
        return re.sub(r"%(?![0-9a-fA-F]{2})", "%25", quote(value, safe="%:")) if in_login else value

    expanded = _PLACEHOLDER.sub(value_of, text)
    remember_secrets(secrets_in(expanded))
    return expanded


def _secret(text: str) -> str:
    remember_secrets([text])
    return text


def _topic_level(text: str) -> str:
    if not text.strip() or len(text) > 100:
        raise ValueError("should be 1 to 100 characters long")
    if placeholder := _PLACEHOLDER.search(text):  # a whole fleet would share one name
        raise ValueError(f"{placeholder[0]} is not read in a name; write the name out")
    if text != text.strip():
        raise ValueError("begins or ends with a space, which would be part of its MQTT topics")
    if re.search(r"[/+#]", text) or not text.isprintable() or text.startswith("$") or text in (".", ".."):
        raise ValueError('is part of an MQTT topic, so it cannot hold "/", "+", "#" or control characters')
    return text


def _topic_prefix(text: str) -> str:
    return "/".join(_topic_level(level) for level in text.strip("/").split("/"))


def _width_and_height(value: object) -> object:
    if isinstance(value, int):
        return (value, value)
    if isinstance(value, str) and (
        match := re.fullmatch(r"(\d{1,9})\s*(?:[xX×]\s*(\d{1,9}))?", value.strip())
    ):
        return (int(match[1]), int(match[2] or match[1]))
    if isinstance(value, list) and len(value) == 2:
        return tuple(value)
    raise ValueError("should be one number, such as 640, or [width, height]")


def _labels(value: object, info: ValidationInfo) -> Path | tuple[str, ...]:
    if isinstance(value, str):
        return _literal_path(value, info)
    if isinstance(value, list) and value and all(isinstance(label, str) for label in value):
        return tuple(value)
    raise ValueError("should be a list of names, or the path of a file with one name a line")


def _written_as(form: str, **schema: object) -> WithJsonSchema:
    """For editors and the reference: what a user writes, and not what it is turned into."""
    return WithJsonSchema({**schema, "x-written-as": form})  # "format" would mean ISO 8601's durations


AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Seconds = Annotated[
    float, BeforeValidator(parse_duration_s), _written_as("duration", type="string", pattern=_WITH_UNIT)
]
Bytes = Annotated[
    int, BeforeValidator(parse_size_bytes), _written_as("size", type="string", pattern=_WITH_UNIT)
]
FilePath = Annotated[Path, BeforeValidator(_literal_path), _written_as("path", type="string")]
Expanded = Annotated[str, AfterValidator(_expand)]
Password = Annotated[Expanded, AfterValidator(_secret)]
TopicLevel = Annotated[str, AfterValidator(_topic_level)]
TopicPrefix = Annotated[str, AfterValidator(_topic_prefix)]
Pixels = Annotated[int, Field(ge=16, le=16_384)]
InputSize = Annotated[
    tuple[Pixels, Pixels],
    BeforeValidator(_width_and_height),
    _written_as("pixels", type=["integer", "array", "string"]),
]
Labels = Annotated[
    Path | tuple[str, ...], BeforeValidator(_labels), _written_as("list or path", type=["array", "string"])
]
