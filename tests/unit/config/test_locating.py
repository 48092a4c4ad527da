"""Finding a line's state folder, even from a broken config."""

import os
from pathlib import Path

import pytest

from edgeguard.config.loading import load_config
from edgeguard.config.locating import Home, locate
from edgeguard.config.release import IN_USE_FILE
from edgeguard.errors import UserError
from support.configs import OWN, SITE, SMALLEST, with_source


def test_the_state_folder_is_systemds_or_else_the_users(write, tmp_path, monkeypatch):
    path = write(with_source("rtsp://u:${NOT_SET_HERE}@camera.example").replace("line1", f"l{os.getpid()}"))
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert locate(path).state_dir == tmp_path / f"edgeguard/l{os.getpid()}"
    monkeypatch.setenv("STATE_DIRECTORY", "/a:/b")
    assert locate(path).state_dir == Path(f"/a/l{os.getpid()}")


@pytest.mark.parametrize("damage", ["widht = 1", "[[[", 'x = "open'])
def test_a_broken_config_still_leads_to_a_folder_that_was_used(write, tmp_path, damage):
    write(SITE, "site/site.toml")
    path = write(OWN.replace('"line1"', '"line1"  # ours\nproduct = "w300"') + damage)
    with pytest.raises(UserError, match=r"line\.toml"):
        locate(path)
    (tmp_path / "site/states").mkdir()
    assert locate(path) == Home("line1", tmp_path / "site/states", "w300")


@pytest.mark.parametrize("text", ["", 'state_dir = "~nobody-here/x"', 'extends = "line.toml"', "id = "])
def test_with_nothing_to_go_by_the_configs_own_error_is_given(write, text):
    with pytest.raises(UserError, match=r"line\.toml"):
        locate(write(text))


def test_a_release_that_may_not_be_read_is_not_taken_for_none(write, monkeypatch):
    def read_bytes(path, real=Path.read_bytes):
        if path.match(IN_USE_FILE):  # A file's mode would not keep root out.
            raise PermissionError
        return real(path)

    monkeypatch.setattr(Path, "read_bytes", read_bytes)
    text = SMALLEST.replace("[device]", '[device]\nstate_dir = "state"')
    assert load_config(write(text)).release is None
    with pytest.raises(UserError, match=r"may not read .* use sudo"):
        load_config(write(f'{text}[releases]\nsigners = "allowed_signers"\n'))
