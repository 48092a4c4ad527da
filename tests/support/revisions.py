"""A running line whose config is edited."""

from support.waiting import wait_for

WATCHFUL = {"probation": "5m", "blind_for": "1s"}


def edit(device, /, **tables):
    device.configure(**device.tables | tables)


def running(device, /, **tables):
    """Started, and with a revision on record that can be gone back to."""
    device.start(**{"revisions": WATCHFUL, **tables}).wait_results()
    stored = device.state_dir / "revisions.json"
    wait_for(lambda: stored.exists() and '"has_inspected":true' in stored.read_text())
    return device.wait_status(state="healthy")
