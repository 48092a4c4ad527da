"""The life cycles of a camera, a worker and a revision, drawn from the tables that the code follows."""

from edgeguard.core.cameras.process import CAMERA
from edgeguard.core.revisions.life_cycle import REVISION
from edgeguard.core.workers.worker import WORKER
from reference.markdown import NOTICE, table

_INTRODUCTION = (
    "These are the states that the code follows. Each arrow names the events that cause it. "
    "The tables say how long a state may last."
)


def life_cycles_page() -> str:
    parts = [f"{NOTICE}\n# Life cycles", _INTRODUCTION]
    for title, life_cycle in (("A camera's process", CAMERA), ("A worker", WORKER), ("A revision", REVISION)):
        deadlines = [(f"`{state}`", text) for state, text in life_cycle.deadlines.items()]
        parts += [
            f"## {title}",
            f"```mermaid\n{life_cycle.diagram()}\n```",
            table(("State", "Deadline"), deadlines),
        ]
    return "\n\n".join(parts) + "\n"
