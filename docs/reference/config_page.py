"""docs/config.md"""

import json

from edgeguard.config.fields import Table
from edgeguard.config.layers import MAX_FILE_BYTES, MAX_LAYERS
from edgeguard.config.outline import subtables, tables
from reference.markdown import NOTICE, table, type_words
from reference.schemas import schema_of, without_null

_INTRODUCTION = f"""\
{NOTICE}
# Config reference

A config is a TOML file in UTF-8, of {MAX_FILE_BYTES // 1024} KiB at most. It needs `device.id`, one
camera and one model. [`edgeguard init`](troubleshooting.md#a-first-config) writes one, and
[configs/](../configs) has examples. `edgeguard check CONFIG --show` prints each value in effect, with the
file and line that it came from. An unknown key is an error. [Revisions](revisions.md) covers pinning, and
changing the config of a running line.

| Kind of value | Written as |
|---|---|
| duration | `"60ms"`, `"15s"`, `"3m"`, `"24 h"`, `"7d"`, `"1m 30s"`. A bare number is refused |
| size | `"2.5GB"`, `"300 MiB"`. kB to TB count in 1000s, KiB to TiB in 1024s. A bare number is refused |
| path | Relative to the file that states it. `~` is the home folder |
| pixels | `640`, `[640, 384]` or `"640x384"`: width, then height |

**Secrets.** `${{NAME}}` is read from the environment in `source`, `onvif_url`, `restore_command`, a
camera's secret `options`, and `mqtt.url`, `username` and `password`. Within a URL's login the value is
escaped, so it may hold `@` or `/`; but `%` and two hex digits are taken as an escape already, so write
such a `%` as `%25`. `${{NAME}}` in a path or an id is refused.

**Layers.** `extends = "site.toml"`, at the top, takes the values of a site-wide file, up to {MAX_LAYERS}
files deep. Tables are merged key by key. A list, the `[[models]]` ladder too, and an `options` table are
replaced whole.

**Editors.** [schemas/config.json](schemas/config.json) gives completion and checks in editors that use
Taplo: start the file with `#:schema PATH/config.json`. It requires no key, since any file may be a
layer."""

_ABOUT = {
    "[cameras.NAME]": "One table a camera. `NAME` appears in topics and messages. See [Cameras](cameras.md).",
    "[[models]]": "One table a rung: best first, lightest last. See [Bring your own model](models.md).",
    "[playbook]": "See [The playbook](playbook.md).",
    "[playbook.baseline]": "See [Diagnosis](diagnosis.md).",
    "[telemetry]": "See [Device readings](telemetry.md).",
    "[mqtt]": "Optional. Without it the device runs, heals and keeps its events. See [MQTT](mqtt.md).",
    "[prometheus]": "Optional. See [Prometheus](prometheus.md).",
}


def config_page() -> str:
    parts = [_INTRODUCTION]
    for header, model in tables():
        parts += [f"## `{header}`" if header else "## At the top", _ABOUT.get(header), _keys(model)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _keys(model: type[Table]) -> str:
    schema, rows = schema_of(model), []
    for key, field in schema["properties"].items():
        if key in subtables(model):
            continue
        default = "" if field.get("default") is None else f"`{json.dumps(field['default'])}`"
        default = "required" if key in schema.get("required", ()) else default
        kind = type_words(without_null(field)).replace("object", "table")
        rows.append((f"`{key}`", kind, default, field["description"]))
    return table(("Key", "Value", "Default", "Meaning"), rows)
