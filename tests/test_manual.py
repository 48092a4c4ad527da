"""The README's commands, run as they are written, and the manual's links."""

import re
import shlex
from pathlib import Path

import pytest

from support.device import edgeguard

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "models/README.md", *sorted(ROOT.glob("docs/*.md"))]
DEMO, *OWN_LINE = [
    shlex.split(line, comments=True)[1:]
    for block in re.findall(r"```sh\n(.*?)```", PAGES[0].read_text(), re.DOTALL)
    for line in block.splitlines()
    if line.startswith("edgeguard ")
]


def test_the_demo_answers_the_drift_the_leak_the_slow_down_and_the_blur(tmp_path):
    done = edgeguard(*DEMO, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    told = iter(re.findall(r"^ *[\d.]+ s  (\S+)", done.stdout, re.MULTILINE))
    for label in ("dashboard", "camera_drift", "camera_restored", "worker_restarted", "model_switched", "picture_drift"):
        assert label in told, done.stdout  # in this order
    captured, inspected, missed = map(
        int, re.findall(r"(\d+) (?:frames cap|inspected|missed)", done.stdout)[-3:]
    )
    assert captured == inspected + missed and inspected > 0
    assert "rejects its first part" in done.stdout
    assert re.search(r"\d+ of [1-9]\d* bad parts got through.$", done.stdout)
    assert "\x1b" not in done.stdout and not list(tmp_path.iterdir())


def test_a_line_of_ones_own(tmp_path):
    (tmp_path / "models").symlink_to(ROOT / "models")
    said = {}
    for arguments in OWN_LINE:
        done = edgeguard(*arguments, cwd=tmp_path, env={"XDG_STATE_HOME": str(tmp_path / "state")})
        said[arguments[0]] = done.stdout
        # The doctor times the models, and on a busy machine may rightly find them too slow.
        failures = re.findall(r"^fail +(\S+)", done.stdout, re.MULTILINE)
        assert done.returncode == 0 or set(failures) == {"models"}, done.stdout + done.stderr
    assert (tmp_path / "line.lock").exists()
    assert "started" in said["events"] and "stopped" in said["events"]
    assert re.search(r"[1-9]\d* inspected", said["coverage"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
