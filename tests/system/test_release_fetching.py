"""What a device takes from a release's folder, and what it refuses."""

import json
import shutil
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import sshsig

from edgeguard.cli.main import main
from edgeguard.config.loading import load_config
from edgeguard.errors import UserError
from edgeguard.pinning.revision import read_revision, with_pinned_release
from edgeguard.releases.fetching import fetch
from edgeguard.releases.manifest import NAMESPACE, sign
from edgeguard.releases.messages import Fetch
from support.configs import SMALLEST
from support.fleet import Publisher, WebServer, new_key
from support.onnx_models import constant_model

OWN = 'extends = "site.toml"\n[device]\nid = "line1"\nstate_dir = "state"\n'
SITE = SMALLEST.partition('"line1"')[2]


@pytest.fixture
def publisher(tmp_path):
    return Publisher(tmp_path / "office")


@pytest.fixture
def take(tmp_path, publisher):
    def take(source=publisher.output, **more):
        return fetch(
            Fetch(str(source), publisher.signers, "line1", tmp_path / "state", **more), lambda _: None
        )

    return take


def signed_again(publisher, change):
    """As someone who has the key could write it, without `edgeguard release`."""
    manifest = json.loads((publisher.output / "manifest.json").read_text())
    change(manifest)
    (publisher.output / "manifest.json").write_text(text := json.dumps(manifest))
    (publisher.output / "manifest.json.sig").write_bytes(sign(text.encode(), publisher.key))


def test_a_release_lies_between_the_site_and_the_device_and_sshsig_verifies_it(publisher, take, write):
    folder = publisher.publish(7, more="[cameras.top.rules]\nspot = { allow = 1 }\n")
    key = sshsig.PublicKey.from_openssh_str(publisher.signers.read_text().partition(" ")[2])
    signature = (folder / "manifest.json.sig").read_text()
    assert sshsig.verify((folder / "manifest.json").read_bytes(), signature, [key], NAMESPACE) == key

    write(SITE, "site.toml")
    own = write(f"{OWN}[cameras.top]\nregion = [0, 0, 64, 64]\n")
    config = load_config(own, release=take()).config

    camera, (model,) = config.cameras["top"], config.models
    assert (model.name, camera.rules["spot"].allow, camera.region) == ("m7", 1, (0, 0, 64, 64))
    assert model.path.read_bytes() == (publisher.folder / "next.onnx").read_bytes()
    assert len(list(camera.samples.glob("*/*.png"))) == 15


@pytest.mark.parametrize(
    ("own", "named"),
    [
        ('[[models]]\nname = "mine"\npath = "a.onnx"', "sets models,"),
        ('[cameras.top]\nsamples = "mine"', "sets cameras.top.samples,"),
        ("[cameras.top.rules.spot]\nmin_size = 9", "sets cameras.top.rules.spot,"),
        ('[[products.b.models]]\nname = "mine"\npath = "a.onnx"', "sets products.b.models,"),
    ],
)
def test_the_devices_own_file_may_not_override_it(publisher, take, write, own, named):
    publisher.publish(1, more="[cameras.top.rules]\nspot = { allow = 1 }\n")
    write(SITE, "site.toml")
    with pytest.raises(UserError, match=named):
        load_config(write(OWN + own), release=take())


def test_nor_may_a_product_of_the_site_file(publisher, take, write):
    publisher.publish(1)
    write(SITE + '[[products.b.models]]\nname = "mine"\npath = "a.onnx"', "site.toml")
    with pytest.raises(UserError, match=r"site.toml sets products.b.models,"):
        load_config(write(OWN), release=take())


def test_its_pins_stand_beside_the_devices_cameras_until_the_device_is_pinned_again(publisher, take, write):
    def lock(sha256):
        model = f'[products.b.models.m1]\nsha256 = "{sha256}"\nprovider = "cuda"\n'
        write(f"version = 3\n[products.b.cameras.top]\nwidth = 1280\n{model}", "line.lock")

    def pins(release):
        part = read_revision(own, release=release).for_product("b").lock
        return part.cameras["top"], part.models["m1"].sha256, part.models["m1"].provider

    publisher.publish(1)
    write(SITE, "site.toml")
    own = write(f"{OWN}[products.a]\n[products.b]\n")
    lock("old")
    found = {"b": {"m1": {"sha256": "new", "provider": "cpu"}}}
    release = with_pinned_release(read_revision(own, release=take()), found).contents.release

    assert pins(release) == ({"width": 1280}, "new", "cpu")
    lock("other")
    assert pins(release) == ({"width": 1280}, "new", "cpu")
    lock("new")
    assert pins(release) == ({"width": 1280}, "new", "cuda")


def test_it_makes_no_new_product(publisher, take, write):
    publisher.publish(1, more="[products.z.cameras.top]\nignore = []\n")
    write(SITE, "site.toml")
    with pytest.raises(UserError, match="product z"):
        load_config(write(OWN), release=take())


FORBIDDEN = {
    "mqtt": '[mqtt]\nurl = "mqtt://192.0.2.1"',
    "extends": 'extends = "other.toml"',
    "releases": '[releases]\nsigners = "1/key"',
    "cameras.top.source": '[cameras.top]\nsource = "rtsp://192.0.2.1"',
    "cameras.top.restore_command": '[cameras.top]\nrestore_command = ["true"]',
    "products.b.cameras.top.source": '[products.b.cameras.top]\nsource = "gst:fakesrc"',
    "products.b.number": "[products.b]\nnumber = 2",
    r"models\[0\].detector": '[[products.b.models]]\nname = "a"\ndetector = "os:system"',
}
ONE_FILE = {"sha256": "0" * 64, "size_bytes": 1}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        *(({"layer": layer}, f"may not set {key}") for key, layer in FORBIDDEN.items()),
        *(({"files": {name: ONE_FILE}}, "leaves") for name in ("../x", "/x", "1/../../x", "~/x")),
        *(({"layer": f'[cameras.top]\nsamples = "{name}"'}, "leaves") for name in ("../..", "/x", "~")),
        ({"files": {"x": ONE_FILE | {"sha256": "../manifest.json"}}}, "cannot be used"),
        ({"files": {"x": ONE_FILE | {"size_bytes": 8_000_000_001}}}, "larger than 8"),
        ({"files": {str(name): ONE_FILE for name in range(25_001)}}, "at most 25000"),
        ({"layer": "#" * 9_000_000}, "larger than 8"),
        ({"devices": ["line2"]}, "not signed for this device"),
        ({"version": 2}, "version"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_signature_does_not_make_anything_allowed(publisher, take, tmp_path, change, cause):
    publisher.publish(1)
    signed_again(publisher, lambda manifest: manifest.update(change))
    with pytest.raises(UserError, match=cause):
        take()
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize("key", FORBIDDEN)
def test_release_names_a_forbidden_key(publisher, capsys, key):
    publisher.site.write_text(FORBIDDEN[key])
    arguments = [publisher.site, "--key", publisher.key, "--serial", 1, "--output", publisher.output]
    assert main(["release", *map(str, arguments)]) == 2
    assert key.replace("\\", "") in capsys.readouterr().err and not publisher.output.exists()


def test_another_key_a_changed_manifest_and_an_older_serial_are_refused(publisher, take, tmp_path):
    publisher.publish(1, key=new_key(tmp_path / "other"))
    with pytest.raises(UserError, match="not signed with a key"):
        take()
    manifest = publisher.publish(2) / "manifest.json"
    for newest in ((3, "3-0"), (2, "2-0")):
        with pytest.raises(UserError, match="needs a higher serial"):
            take(newest=newest)
    with pytest.raises(UserError, match="release 2, and not 5"):
        take(wanted_serial=5)
    manifest.write_text("not even JSON")
    with pytest.raises(UserError, match="signature does not fit"):
        take()
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize(
    "alter", [lambda data: data[:-1] + b"?", lambda data: data[:-1], lambda data: data * 2]
)
def test_an_altered_file_is_refused(publisher, take, tmp_path, alter):
    file = max((publisher.publish(1) / "files").iterdir())
    file.write_bytes(alter(file.read_bytes()))
    with pytest.raises(UserError, match=file.name):
        take()
    assert not list(tmp_path.glob("state/releases/1-*"))


def test_a_signers_file_from_notepad_works(publisher, take):
    publisher.publish(1)
    publisher.signers.write_bytes(b"\xef\xbb\xbf" + publisher.signers.read_bytes().replace(b"\n", b"\r\n"))
    assert take().serial == 1


def test_a_download_goes_on_where_it_was_cut_and_known_files_are_not_fetched(publisher, take, tmp_path):
    with closing(WebServer(publisher.publish(1, padding_bytes=1_000_000))) as server:
        whole_bytes = sum(path.stat().st_size for path in publisher.output.glob("files/*"))
        server.cut_after_bytes = whole_bytes - 500_000
        with pytest.raises(UserError, match="interrupted"):
            take(server.url)
        server.cut_after_bytes = None
        first = take(server.url)
        assert server.sent_bytes < whole_bytes + 20_000

        publisher.publish(2)
        server.sent_bytes = 0
        take(server.url, in_use=[first.name])
        assert server.sent_bytes < 20_000
        publisher.publish(3)
        third = take(server.url)
        assert [path.name for path in tmp_path.glob("state/releases/*-*")] == [third.name]


def test_it_leaves_room_on_the_disk_for_records(publisher, take, monkeypatch):
    publisher.publish(1)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=50_000_000))
    with pytest.raises(UserError, match="is free"):
        take()


def test_labels_and_side_files_come_along_from_wherever_they_are(publisher, take, write, tmp_path):
    constant_model(tmp_path / "big.onnx", np.zeros((84, 840), np.float32), side_file="big.data")
    write("ok\nng\n", "names.txt")
    publisher.publish(1, more='[[models]]\nname = "b"\npath = "../big.onnx"\nlabels = "../names.txt"\n')
    write(SITE, "site.toml")
    model = load_config(write(OWN), release=take()).config.models[1]
    assert model.labels.read_text() == "ok\nng\n" and model.labels.is_relative_to(tmp_path / "state")
    assert (model.path.parent / "big.data").read_bytes() == (tmp_path / "big.data").read_bytes()
