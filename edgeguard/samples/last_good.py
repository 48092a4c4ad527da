"""The last good revision, for commands that compare with it from outside the service."""

from edgeguard.errors import UserError
from edgeguard.pinning.history import read_history
from edgeguard.pinning.kept_models import kept_models
from edgeguard.pinning.revision import Revision, revive


def last_good(revision: Revision) -> Revision | None:
    """None on a device that has not inspected yet. Raises `UserError` if it cannot be made to run."""
    state_dir = revision.config.state_dir
    try:
        stored = next(read_history(state_dir).fallbacks(None), None)
    except ValueError:
        raise UserError(f"the history of revisions in {state_dir} is damaged") from None
    if stored is None:
        return None
    old = revive(revision.file.path, stored.contents, kept_models(state_dir), needs_secrets=False)
    return old.for_product(stored.product) if stored.product and stored.product in old.file.products else old
