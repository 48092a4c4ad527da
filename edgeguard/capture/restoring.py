"""A process that makes one try at putting a camera back from outside, by a command or through ONVIF.

It is not the capture process, which is killed if the camera goes silent while it takes its new settings.
"""

import os
import signal
import subprocess

from edgeguard.capture.sources import cause_of
from edgeguard.ipc.camera_messages import AskOnvif, RestoreTried, RunCommand
from edgeguard.ipc.lifetime import die_with_parent
from edgeguard.ipc.parent import Parent


def run_command(order: RunCommand) -> RestoreTried:
    program = order.command[0]
    try:
        process = subprocess.Popen(order.command, start_new_session=True, preexec_fn=die_with_parent)
    except OSError as error:
        return RestoreTried("failed", f"{program} could not be run: {error.strerror}")
    try:
        code = process.wait(order.timeout_s)
    except subprocess.TimeoutExpired:
        return RestoreTried("failed", f"{program} ran past restore_timeout")
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
    return RestoreTried("failed" if code else "accepted", f"{program} exited with status {code}")


def ask_onvif(order: AskOnvif) -> RestoreTried:
    try:
        from edgeguard.capture.onvif import put_back
    except ImportError as error:
        return RestoreTried("failed", f"ONVIF needs the extra edgeguard[onvif] ({error})")
    try:
        put_back(order)
    except Exception as error:
        return RestoreTried("failed", f"ONVIF failed: {cause_of(error)}")
    return RestoreTried("accepted", "the camera took the settings through ONVIF")


def main() -> None:
    parent = Parent()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the command's children end too
    try:
        order = parent.receive()
        parent.send(run_command(order) if isinstance(order, RunCommand) else ask_onvif(order))
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
