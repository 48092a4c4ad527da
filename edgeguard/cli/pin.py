"""Write a lock file beside the config, so that later changes are noticed.

It records the cameras' settings, what a good picture looks like, the models and the libraries.
It also works while the service runs. Keep the lock file with the config.
"""

import argparse
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from edgeguard.capture.pins import pinnable
from edgeguard.cli import arguments, client
from edgeguard.cli.apply import apply
from edgeguard.cli.text import Progress, say
from edgeguard.config.locating import Home, locate
from edgeguard.config.required import is_watched_folder
from edgeguard.errors import NotRunningError, UserError
from edgeguard.picture_check.reference import LOCK_KEY
from edgeguard.pinning.history import read_history
from edgeguard.pinning.lock import Acceptance, Lock, lock_path, parse_lock, read_lock_text
from edgeguard.pinning.revision import Contents, Revision, read_revision
from edgeguard.samples.candidate import last_good
from edgeguard.samples.guard import compare_with, judged_by
from edgeguard.samples.runner import Runner
from edgeguard.setup.locking import CAMERA_WITHIN_S, make_lock, try_models
from edgeguard.setup.referencing import Referencer
from edgeguard.store.atomic import write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser)
    parser.add_argument(
        "--new-reference", action="store_true", help="record again what a good picture looks like"
    )
    parser.add_argument(
        "--watch",
        type=arguments.duration_s,
        metavar="TIME",
        help="collect live pictures for the reference for this long, such as 2m; default: 3s",
    )
    parser.add_argument(
        "--accept-worse",
        action="store_true",
        help="go on even if the samples' results are worse; this is recorded",
    )


def run(args: argparse.Namespace) -> int:
    home, path = locate(args.config), lock_path(args.config)
    running = _running_contents(home)
    revision = read_revision(args.config, needs_secrets=running is None, with_lock=False)
    earlier = _earlier_lock(path, renews=args.new_reference)
    referencer = Referencer(
        Runner(yields=running is not None, on_progress=Progress()),
        args.new_reference,
        args.watch,
        lambda camera, for_s: client.ask(home, "collect_pictures", camera=camera, for_s=for_s),
    )
    old = _last_good(revision, referencer.notes)
    revision = _with_product_in_use(revision, home, is_running=running is not None)
    models = try_models(revision, referencer)
    acceptance = old and _guard(referencer, revision, old, earlier, accepts_worse=args.accept_worse)
    held = _running_cameras(home, revision, running) if running else {}
    lock = make_lock(revision, models, held, earlier, referencer)
    _write(path, lock.model_copy(update={"accepted_worse": acceptance}))
    for note in dict.fromkeys(referencer.notes):
        print(f"note: {note}", file=sys.stderr)
    parts = [lock.for_product(each.file.product) for each in revision.every_product()]
    names = dict.fromkeys(name for part in parts for name in [*part.cameras, *part.models])
    say(f"Pinned {', '.join(names)} in {path}.")
    if running is not None and replace(running, lock=None) == revision.contents:
        apply(args.config, shows_diff=running.lock is not None, accept_worse=args.accept_worse)
    elif running is not None:
        say("The service runs an earlier config. `edgeguard apply` switches to the edit and this lock file.")
    return 0


def _running_contents(home: Home) -> Contents | None:
    try:
        answer = client.ask(home, "revision")
    except NotRunningError:
        return None
    return TypeAdapter(Contents).validate_python(answer)


def _earlier_lock(path: Path, *, renews: bool) -> Lock | None:
    text = None
    try:
        text = read_lock_text(path) if path.exists() else ""
        return parse_lock(path, text) if text else None
    except UserError as error:
        if (text is None or f".{LOCK_KEY}" in text) and not renews:
            raise UserError(
                f"{error}\nIts picture references would be lost. Put the file back as it was, or check "
                "that the pictures are good and add --new-reference."
            ) from None
    return None


def _last_good(revision: Revision, notes: list[str]) -> Revision | None:
    try:
        return last_good(revision)
    except UserError as error:
        if revision.has_samples:
            notes.append(f"nothing was compared with the last good revision: {error}")
    return None


def _with_product_in_use(revision: Revision, home: Home, *, is_running: bool) -> Revision:
    name = None
    if revision.file.products and is_running:
        name = client.ask(home, "status")["product"]
    elif revision.file.products:
        with suppress(UserError, ValueError):
            name = read_history(home.state_dir).product
    return revision.for_product(name) if name and name in revision.file.products else revision


def _guard(
    referencer: Referencer, new: Revision, old: Revision, earlier: Lock | None, *, accepts_worse: bool
) -> Acceptance | None:
    comparison = compare_with(referencer.runner, replace(new, whole_lock=earlier), old)
    if earlier is not None and comparison.accepted_by:
        return earlier.accepted_worse
    if comparison.is_worse and not accepts_worse:
        files = [f"  passed, but bad: {path}" for path in comparison.escapes]
        files += [f"  rejected, but good: {path}" for path in comparison.false_rejects]
        ending = "Nothing was pinned. If this is meant, add --accept-worse."
        raise UserError("\n".join([f"worse_on_samples: {comparison.sentence}", *files, ending]))
    if comparison.sentence:
        referencer.notes.append(comparison.sentence)
    if not comparison.is_worse:
        return None
    return Acceptance(who=client.user_name(), judged_by=judged_by(new), in_place_of=judged_by(old))


def _write(path: Path, lock: Lock) -> None:
    text = lock.text()
    try:
        write_atomically(path, text)
        path.chmod(0o644)  # The service must be able to read it, whatever root's umask is.
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}") from None


def _running_cameras(home: Home, revision: Revision, running: Contents) -> dict[str, dict[str, Any]]:
    """A device is exclusive, so the service is asked about each camera that it has open as it is written."""
    names = [
        name
        for name in revision.config.cameras
        if running.camera_tables(name) == revision.contents.camera_tables(name)
    ]
    # A watched folder has no settings but its size, and no image need come while the line stands.
    folders = {
        name: pinnable({}, (camera.width, camera.height), None, camera.fps)
        for name, camera in revision.config.cameras.items()
        if is_watched_folder(camera)
    }
    deadline_s = time.monotonic() + CAMERA_WITHIN_S
    while True:
        seen = folders | {name: found for name, found in client.ask(home, "cameras").items() if found}
        unknown = [name for name in names if name not in seen]
        if not unknown:
            return {name: seen[name] for name in names}
        if time.monotonic() > deadline_s:
            raise UserError(f"camera {unknown[0]} cannot be pinned: the service gets no frames from it")
        time.sleep(0.2)
