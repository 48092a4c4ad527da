"""Writes the config and MQTT references and the JSON Schemas from the models. `--check` only compares."""

import argparse
import json
import sys
from pathlib import Path

from reference.config_page import config_page
from reference.life_cycles_page import life_cycles_page
from reference.mqtt_page import mqtt_page
from reference.schemas import schemas

DOCS = Path(__file__).parent


def generated() -> dict[Path, str]:
    files = {
        DOCS / "config.md": config_page(),
        DOCS / "mqtt.md": mqtt_page(),
        DOCS / "life-cycles.md": life_cycles_page(),
    }
    for name, schema in schemas().items():
        files[DOCS / f"schemas/{name}.json"] = json.dumps(schema, indent=2, ensure_ascii=False) + "\n"
    return files


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    only_checks = parser.parse_args().check
    for path, text in generated().items():
        if path.exists() and path.read_text(encoding="utf-8") == text:
            continue
        if only_checks:
            sys.exit(f"{path.relative_to(DOCS.parent)} is out of date; run `make docs`")
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
