"""The README's demo, and the manual's links, commands and keys."""

import json
import re
import shlex
import subprocess
import sys

import pytest
import tomlkit
from jsonschema import Draft202012Validator

from edgeguard.cli import main
from support.device import ROOT, edgeguard, environment

PAGES = sorted([*ROOT.glob("*.md"), ROOT / "models/README.md", *ROOT.glob("docs/**/*.md")])


def test_the_demo_answers_each_fault_and_lets_no_bad_part_through(tmp_path):
    done = edgeguard("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    told = iter(re.findall(r"^ *[\d.]+ s  (\S+)", done.stdout, re.MULTILINE))
    before_the_slow_down, _ = done.stdout.split("The better model slows")
    # A starved machine slows the better model by itself, and the switch then ends the leaking worker too.
    remedies = [] if "model_switched" in before_the_slow_down else ["worker_restarted", "model_switched"]
    for label in ("dashboard", "camera_drift", "camera_restored", *remedies, "picture_drift"):
        assert label in told, done.stdout  # in this order
    captured, inspected, missed = map(
        int, re.findall(r"(\d+) (?:frames cap|inspected|missed)", done.stdout)[-3:]
    )
    assert captured == inspected + missed and inspected > 0
    assert "rejects its first part" in done.stdout, done.stdout
    assert "The master part was rejected. The PLC read verdict 4." in done.stdout, done.stdout
    assert "its picture shows no part" in done.stdout, done.stdout
    assert re.search(r" 0 of \d+ empty triggers got a pass", done.stdout)
    assert re.search(r" 0 of [1-9]\d* bad parts got through.$", done.stdout), done.stdout
    assert "\x1b" not in done.stdout and not list(tmp_path.iterdir())


LOSES_FIRST_TRIGGER = """
from edgeguard_sim.plc import SimulatedPlc
send = SimulatedPlc._trigger
SimulatedPlc._trigger = lambda plc, part: part.serial == 1 or send(plc, part)
import edgeguard.__main__
"""


def test_the_demo_passes_good_parts_although_its_first_trigger_is_lost():
    command = [sys.executable, "-c", LOSES_FIRST_TRIGGER, "demo", "--scenario", "healthy", "--duration", "2s"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment())
    assert done.returncode == 0, done.stderr
    rejected, good = map(int, re.search(r"(\d+) of (\d+) good ones were rejected", done.stdout).groups())
    assert 0 < rejected < good, done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_each_command_in_the_manual_is_understood(monkeypatch):
    monkeypatch.setattr(main, "_run", lambda _: 0)
    text = "".join(blocks("sh")).replace("\\\n", " ")
    lines = re.findall(r"^edgeguard (.*)", text, re.MULTILINE)
    assert len(lines) > 50
    for line in lines:
        assert main.main(shlex.split(line, comments=True)) == 0, line


def test_each_table_in_the_manual_has_only_keys_that_exist():
    schema = Draft202012Validator(json.loads((ROOT / "docs/schemas/config.json").read_text()))
    tables = [text for text in blocks("toml") if text.startswith(("[", "#"))]
    assert len(tables) > 15
    for text in tables:
        assert [error.message for error in schema.iter_errors(tomlkit.parse(text).unwrap())] == [], text


def blocks(language):
    pattern = re.compile(f"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [text for page in PAGES for text in pattern.findall(page.read_text())]
