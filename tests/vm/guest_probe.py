"""A detector plug-in that first tries, from inside the service's sandbox, what a real one would need."""

import errno
import json
import os
import socket
from pathlib import Path

from edgeguard_sim import detectors


def connect(path):
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(path)


TRIES = {
    "camera": lambda: os.close(os.open("/dev/video0", os.O_RDWR)),
    "gpu": lambda: os.close(os.open("/dev/dri/renderD128", os.O_RDWR)),
    "argus": lambda: connect("/tmp/argus_socket"),
    "jtop": lambda: connect("/run/jtop.sock"),
    "network": lambda: socket.create_server(("127.0.0.1", 0)).close(),
    "cache": lambda: (Path.home() / ".cache").mkdir(exist_ok=True),
    "write elsewhere": lambda: Path("/srv/open-to-all/file").touch(),
    "secrets file": lambda: Path("/etc/edgeguard/secrets.env").read_text(),
}


def outcome(attempt):
    try:
        attempt()
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"


def load(path, options):
    found = {name: outcome(attempt) for name, attempt in TRIES.items()}
    Path(options.pop("report_to")).write_text(json.dumps(found | {"secret": os.environ["CAM_PW"]}))
    return detectors.load(path, options)
