"""The service's user, as it is or as it will be, and which files it can reach."""

import grp
import os
import pwd
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from edgeguard.deploy.unit import USER

# The GPU and V4L2 cameras; the GPU on newer kernels; jtop's socket; USB cameras driven through libusb.
_DEVICE_GROUPS = ("video", "render", "jtop", "plugdev")


@dataclass(frozen=True)
class Account:
    uid: int | None  # None until the user is made
    gids: frozenset[int] = frozenset()  # with the groups to join
    groups_to_join: tuple[str, ...] = ()

    def obstacle(self, path: Path, wanted: int = os.R_OK) -> Path | None:
        """The file or folder, on the way to `path`, that keeps this user out."""
        for route in (path, path.resolve()):
            for folder in reversed(route.parents):
                if not self._may(folder, os.X_OK):
                    return folder
        return None if self._may(path, wanted) else path

    def _may(self, path: Path, wanted: int) -> bool:
        try:
            found = path.stat()
        except OSError:
            return True  # not a matter of the service's rights
        with suppress(OSError):
            if "system.posix_acl_access" in os.listxattr(path):
                return True  # the mode does not tell; loading the models as this user will
        if wanted and stat.S_ISDIR(found.st_mode):
            wanted |= os.X_OK
        shift = 6 if found.st_uid == self.uid else 3 if found.st_gid in self.gids else 0
        return found.st_mode >> shift & wanted == wanted


def service_account() -> Account:
    groups = []
    for name in _DEVICE_GROUPS:
        with suppress(KeyError):
            groups.append(grp.getgrnam(name))
    uid, gids = None, {group.gr_gid for group in groups}
    with suppress(KeyError):
        user = pwd.getpwnam(USER)
        uid, gids = user.pw_uid, gids | set(os.getgrouplist(USER, user.pw_gid))
    with suppress(KeyError):  # The group may have been made beforehand, to give it a folder.
        gids.add(grp.getgrnam(USER).gr_gid)
    to_join = tuple(group.gr_name for group in groups if USER not in group.gr_mem)
    return Account(uid, frozenset(gids), to_join)
