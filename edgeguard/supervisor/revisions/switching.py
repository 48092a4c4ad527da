"""Moves a running line to another revision. All that can be tried is tried before anything changes."""

from collections.abc import Callable

from edgeguard.errors import UserError
from edgeguard.pinning.revision import Revision
from edgeguard.supervisor.baselines import fingerprints, make_playbook
from edgeguard.supervisor.frames.rings import close_rings, make_rings
from edgeguard.supervisor.line import Line
from edgeguard.supervisor.revisions.preflight import Preflight, check_files, dismiss
from edgeguard.supervisor.workers.process import Worker


async def switch(line: Line, new: Revision, on_switch: Callable[[], None], *, is_rollback: bool) -> None:
    """Raises UserError, with the line as it was. A rollback takes the best of its rungs that loads."""
    old, pool = line.revision, line.pool
    if (new.config.device.id, new.config.state_dir) != (old.config.device.id, old.config.state_dir):
        raise UserError("device.id and device.state_dir change only when the service is restarted")
    rings = make_rings(new.config, old.config, line.rings)
    # The old rings too, for the frames that wait in them.
    every_ring = list(dict.fromkeys([*rings.values(), *line.rings.values()]))
    same_ladder = new.ladder_identity == old.ladder_identity
    keeps_worker = same_ladder and len(every_ring) == len(line.rings) and pool.active is not None
    trial = Preflight(new, every_ring, paced=pool.active is not None)
    rung = line.playbook.rung if same_ladder and pool.active is not None else 0
    worker = pool.active if keeps_worker else None
    try:
        if not is_rollback:
            check_files(new, trial.findings)
            _refuse_on_problems(trial)
        if not keeps_worker and not (pool.active and pool.room.lacking_for(new.config.models[rung].name)):
            pool.preflight_running = True
            worker = await _warm_worker(trial, new, old, rung, is_rollback=is_rollback)
            pool.room.footprints_bytes |= trial.findings.footprint_bytes
            rung = worker.rung
    except UserError:
        close_rings(rings, but=line.rings)
        pool.carry_out(trial.findings.mismatches)
        raise
    finally:
        pool.preflight_running = False
    playbook = line.playbook
    if not keeps_worker or (new.config.playbook, fingerprints(new)) != (
        old.config.playbook,
        fingerprints(old),
    ):
        playbook = make_playbook(new, playbook.saved_baselines())
    pool.rings = every_ring
    line.adopt(new, playbook, rung, worker)
    on_switch()
    old_rings = line.rings
    await line.follow_cameras(rings)
    pool.rings = list(rings.values())
    close_rings(old_rings, but=rings)


async def _warm_worker(
    trial: Preflight, new: Revision, old: Revision, first: int, *, is_rollback: bool
) -> Worker:
    """One worker at a time. A rung that failed before this revision is not held against it."""
    problems = trial.findings.problems
    known = old.ladder_identity
    changed = [rung for rung, each in enumerate(new.ladder_identity) if each not in known and not is_rollback]
    for rung in changed:
        if rung != first:
            await trial.try_rung(rung)
            _refuse_on_problems(trial)
    for rung in range(first, len(new.config.models)):
        before = len(problems)
        worker = await trial.load(rung)
        if rung in changed and len(problems) > before:
            if worker is not None:
                await dismiss(worker)
            break
        if worker is not None:
            return worker
    raise UserError("\n".join(problems))


def _refuse_on_problems(trial: Preflight) -> None:
    if trial.findings.problems:
        raise UserError("\n".join(trial.findings.problems))
