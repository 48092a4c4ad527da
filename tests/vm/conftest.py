import shutil

import pytest

from vm.guest import Guest
from vm.guest_image import RELEASES, build_image


@pytest.fixture(scope="session", params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


@pytest.fixture(scope="session")
def image(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    build_image(folder, release)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def guest(image, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    guest = Guest(image, folder)
    try:
        guest.power_on()
        yield guest
    finally:
        guest.cut_power()
        (folder / "disk").unlink()
