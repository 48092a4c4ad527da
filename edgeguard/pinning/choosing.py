"""Which revision to run: the files as they are or, loudly, the last that worked."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from edgeguard.config.loading import load_config
from edgeguard.config.locating import Home
from edgeguard.config.schema import Config
from edgeguard.errors import UserError
from edgeguard.events import Report, alarm
from edgeguard.pinning.history import FILE_NAME, Entry, RevisionHistory, Stored, read_history
from edgeguard.pinning.kept_models import kept_models
from edgeguard.pinning.revision import Revision, read_revision, reread, revive
from edgeguard.redaction import redact


@dataclass
class Choice:
    revision: Revision
    history: RevisionHistory
    reports: list[Report] = field(default_factory=list)
    # For a revision on probation: the one that it is held against.
    earlier: Revision | None = None


def entry_report(entry: Entry) -> Report:
    data = entry.model_dump(include={"revision", "diff", "reason", "who", "to"})
    if entry.what == "applied":
        return Report("config_applied", "info", entry.message, data)
    by_itself = entry.who == "start" or entry.reason not in ("invalid", "command")
    kind = "config_rejected" if entry.what == "rejected" else "config_rolled_back"
    return Report(kind, "critical" if by_itself else "warning", entry.message, data)  # type: ignore[arg-type]


def one_line(error: Exception) -> str:
    return redact("; ".join(str(error).splitlines())).rstrip(".")


def revive_first(path: Path, state_dir: Path, candidates: list[Stored]) -> Revision:
    """Slow, since it hashes models. Raises the first candidate's error if none can be had."""
    errors = []
    kept = kept_models(state_dir)
    for stored in candidates:
        try:
            return revive(path, stored.contents, kept)
        except UserError as error:
            errors.append(UserError(f"revision {stored.contents.id} cannot be run: {error}"))
    raise errors[0] if errors else UserError("no earlier revision has inspected anything")


def config_in_use(path: Path, home: Home) -> Config:
    """For a command that only reads: the file's or, if that is broken, the last that ran."""
    try:
        return load_config(path, needs_secrets=False).config
    except UserError:
        with suppress(UserError, ValueError):
            if stored := read_history(home.state_dir).current:
                texts = iter(stored.contents.layers)
                return load_config(path, needs_secrets=False, read=lambda _: next(texts)).config
        raise


def choose_at_start(path: Path, home: Home) -> Choice:
    history, reports = _history_at_start(home.state_dir)
    last = history.current
    try:
        revision = read_revision(path)
    except UserError as error:
        rejected = {"revision": None, "reason": "invalid", "diff": ""}
        with suppress(UserError):
            return _fall_back(path, home, history, reports, one_line(error), rejected)
        raise
    name, known = revision.contents.id, history.revisions.get(revision.contents.id)
    diff = revision.contents.diff_from(last.contents if last else None)
    if known is not None and known.standing == "rolled_back":
        rejected = {"revision": name, "reason": "rolled_back_before", "diff": diff}
        with suppress(UserError):
            why = "it was rolled back before, and `edgeguard apply` would try it again"
            return _fall_back(path, home, history, reports, why, rejected)
    if known is None or known is not last or known.standing == "rolled_back":
        can_go_back = any(history.fallbacks(name))
        history.make_current(revision.contents, revision.config.device.product, on_probation=can_go_back)
        message = f"Revision {name} is in use" + (", on probation." if can_go_back else ".")
        entry = history.note(
            who="start", what="applied", revision=name, reason="start", message=message, diff=diff
        )
        reports += [entry_report(entry)] if last else []
    earlier = None
    if history.revisions[name].standing == "probation" and (stored := next(history.fallbacks(name), None)):
        with suppress(UserError):
            earlier = reread(path, stored.contents)
    return Choice(revision, history, reports, earlier)


def _fall_back(
    path: Path,
    home: Home,
    history: RevisionHistory,
    reports: list[Report],
    why: str,
    rejected: dict[str, str | None],
) -> Choice:
    candidates = [
        each for each in history.fallbacks(rejected["revision"]) if home.product in (None, each.product)
    ]
    revision = revive_first(path, home.state_dir, candidates)
    history.make_current(revision.contents, revision.config.device.product, on_probation=False)
    message = (
        f"The config file is not in use, and the last good revision, {revision.contents.id}, runs: {why}."
    )
    entry = history.note(who="start", what="rejected", to=revision.contents.id, message=message, **rejected)
    return Choice(revision, history, [*reports, entry_report(entry)])


def _history_at_start(state_dir: Path) -> tuple[RevisionHistory, list[Report]]:
    try:
        return read_history(state_dir), []
    except ValueError:
        aside = state_dir / f"{FILE_NAME}.damaged"
        with suppress(OSError):
            (state_dir / FILE_NAME).replace(aside)
        message = f"The stored revisions were damaged, and were set aside as {aside}."
        return RevisionHistory(), [alarm("state_damaged", message, file=str(aside))]
