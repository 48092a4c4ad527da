"""The `--product` option."""

from edgeguard.errors import UserError
from edgeguard.pinning.revision import Revision


def product_named(revision: Revision, name: str) -> Revision:
    if name not in revision.file.products:
        names = ", ".join(revision.file.products) or "none"
        raise UserError(f'there is no product "{name}"; there are: {names}')
    return revision.for_product(name)
