"""Two independent decoders read every Sparkplug message: pysparkplug, and Eclipse Tahu's for JavaScript.

They are installed on first use, in `.cache/sparkplug` or in the folder that EDGEGUARD_SPARKPLUG_PEERS names.
pysparkplug has a venv of its own, because it needs paho-mqtt 1.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.sparkplug import REBIRTH, check_life_story, life_story
from support.waiting import need

PEERS = Path(os.environ.get("EDGEGUARD_SPARKPLUG_PEERS", Path(__file__).parents[2] / ".cache/sparkplug"))

WITH_PYSPARKPLUG = """
import json, sys
import pysparkplug as sp

kinds = dict(NBIRTH=sp.NBirth, DBIRTH=sp.DBirth, NDATA=sp.NData, DDATA=sp.DData, NDEATH=sp.NDeath,
             DDEATH=sp.DDeath, NCMD=sp.NCmd)
decoded = []
for topic, data in json.load(sys.stdin):
    message = kinds[sp.Topic.from_str(topic).message_type.value].decode(bytes.fromhex(data))
    metrics = [message.bd_seq_metric] if isinstance(message, sp.NDeath) else getattr(message, "metrics", ())
    # This version of pysparkplug drops an NDEATH's timestamp when there is one.
    assert message.timestamp or isinstance(message, sp.NDeath)
    assert all(each.timestamp for each in metrics)
    values = {each.name: each.value for each in metrics}
    decoded.append({"seq": getattr(message, "seq", None), "values": values})
print(json.dumps(decoded, default=lambda when: round(when.timestamp() * 1000)))
"""

WITH_TAHU = """
const sparkplug = require("sparkplug-payload").get("spBv1.0");
const plain = (value) => (value?.toNumber ? value.toNumber() : value);
const decoded = JSON.parse(require("fs").readFileSync(0)).map(([, data]) => {
  const message = sparkplug.decodePayload(Buffer.from(data, "hex"));
  const values = (message.metrics ?? []).map((metric) => [metric.name, plain(metric.value)]);
  return { seq: plain(message.seq) ?? null, values: Object.fromEntries(values) };
});
console.log(JSON.stringify(decoded));
"""


@pytest.fixture
def peers():
    python = PEERS / "venv/bin/python"
    if not list(PEERS.glob("venv/lib/*/site-packages/pysparkplug")):
        subprocess.run([sys.executable, "-m", "venv", PEERS / "venv"], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "pysparkplug==0.6.1"], check=True)
    if not (PEERS / "node_modules/sparkplug-payload").exists():
        subprocess.run([need("npm"), "install", "--prefix", PEERS, "sparkplug-payload@1.0.3"], check=True)
    return [python, "-c", WITH_PYSPARKPLUG], [need("node"), "-e", WITH_TAHU]


def decode(command, heard):
    messages = json.dumps([(topic, data.hex()) for topic, data in heard])
    return json.loads(subprocess.check_output(command, input=messages, text=True, cwd=PEERS))


def test_both_decoders_read_every_message_alike(tmp_path, broker, peers):
    heard = life_story(tmp_path, broker)
    by_pysparkplug, by_tahu = (decode(command, heard) for command in peers)
    check_life_story(heard, by_pysparkplug)
    assert by_tahu == by_pysparkplug
    assert decode(peers[1], [("", REBIRTH)])[0]["values"] == {"Node Control/Rebirth": True}
    print(f"{len(heard)} messages")
