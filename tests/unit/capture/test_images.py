"""An image file gives the picture that was stored in it, or is refused."""

import io
import random
from contextlib import suppress

import cv2
import numpy as np
import pytest
from PIL import Image, TiffImagePlugin

from edgeguard.capture.fitting import Fitter
from edgeguard.capture.images import UnreadableImageError, read_image
from edgeguard.capture.jpeg_damage import decode_whole

NOISE = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 255, (180, 320, 3), np.uint8), (3, 3), 0)
JPEG_KINDS = [{}, {"optimize": True}, {"progressive": True}, {"restart_marker_rows": 1}]


def saved(picture, kind, **options):
    image = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def flat(mode, colour):
    return Image.new(mode, (32, 18), colour)


def netpbm(kind, white, level):
    values = np.full(32 * 18 * (3 if kind in (3, 6) else 1), level, ">u2" if white > 255 else "u1")
    body = values.tobytes() if kind > 3 else " ".join(map(str, values)).encode() + b"\n"
    return f"P{kind}\n# a comment\n32 18\n{white}\n".encode() + body


def with_preview():
    with TiffImagePlugin.AppendingTiffWriter(file := io.BytesIO()) as pages:
        flat("L", 200).save(pages, "TIFF")
        pages.newFrame()
        Image.new("L", (4, 3)).save(pages, "TIFF", tiffinfo={254: 1})
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(data):
        (path := tmp_path / "image").write_bytes(data)
        return read_image(path)

    return read


STORED_AS_200 = {
    "TIFF with zero alpha": saved(flat("RGBA", (200, 200, 200, 0)), "TIFF"),
    "packed TIFF with half alpha": saved(flat("RGBA", (200, 200, 200, 128)), "TIFF", compression="tiff_lzw"),
    "grey TIFF with zero alpha": saved(flat("LA", (200, 0)), "TIFF"),
    "16-bit TIFF with zero alpha": cv2.imencode(".tif", np.full((18, 32, 4), [51400] * 3 + [0], "u2"))[1],
    "16-bit TIFF where zero is white": saved(flat("I;16", 55 * 257), "TIFF", tiffinfo={262: 0}),
    "TIFF with a preview": with_preview(),
    "JPEG with a preview": saved(
        flat("L", 200), "MPO", save_all=True, append_images=[Image.new("L", (4, 3))]
    ),
    "PNG with zero alpha": saved(flat("RGBA", (200, 200, 200, 0)), "PNG"),
    "grey PNG with zero alpha": saved(flat("LA", (200, 0)), "PNG"),
    "WebP with zero alpha": saved(flat("RGBA", (200, 200, 200, 0)), "WEBP", lossless=True, exact=True),
    "BMP with zero alpha": saved(flat("RGBA", (200, 200, 200, 0)), "BMP"),
    "PGM up to 4095": netpbm(5, 4095, 200 << 4),
    "PPM up to 1023": netpbm(6, 1023, 802),
    "PGM up to 51": netpbm(5, 51, 40),
    "PGM up to 65535": netpbm(5, 65535, 200 << 8),
    "text PGM up to 4095": netpbm(2, 4095, 200 << 4),
    "text PPM up to 51": netpbm(3, 51, 40),
}


@pytest.mark.parametrize("kind", STORED_AS_200)
def test_the_stored_level_reaches_the_model(read, kind):
    Fitter(16).fit(read(bytes(STORED_AS_200[kind])), out := np.empty((18, 32, 3), np.uint8))
    assert (out == 200).all()


def test_bit_depth_is_not_applied_twice_to_a_file_that_states_its_own(read):
    Fitter(12).fit(read(netpbm(5, 4095, 200 << 4)), out := np.empty((18, 32, 3), np.uint8))
    assert (out == 200).all()


@pytest.mark.parametrize(("kind", "mode"), [("JPEG", "RGB"), ("TIFF", "RGB"), ("TIFF", "RGBA")])
def test_a_picture_comes_upright_and_as_bgr(read, kind, mode):
    (exif := Image.Exif())[274] = 6
    picture = read(saved(flat(mode, "red"), kind, exif=exif))
    assert picture.shape == (32, 18, 3) and picture[0, 0].argmax() == 2


@pytest.mark.parametrize("kind", ["TIFF", "PNG", "WEBP", "MPO", "PPM", "JPEG"])
def test_a_file_of_several_pictures_is_refused(read, kind):
    more = {"save_all": True, "append_images": [flat("RGB", "red"), flat("RGB", "blue")]}
    joined = {"PPM": netpbm(5, 255, 9) * 2, "JPEG": saved(flat("RGB", "grey"), "JPEG") * 2}
    data = joined.get(kind) or saved(flat("RGB", "grey"), kind, **more)
    with pytest.raises(UnreadableImageError, match="more than one picture"):
        read(data)


@pytest.mark.parametrize("options", JPEG_KINDS, ids=str)
def test_a_jpeg_with_a_hole_or_no_end_is_refused(read, options, capfd):
    whole, chance = saved(NOISE, "JPEG", **options), random.Random(0)
    thumbnail = saved(flat("RGB", "red"), "JPEG")
    whole = whole[:2] + b"\xff\xef" + (len(thumbnail) + 2).to_bytes(2, "big") + thumbnail + whole[2:]
    for _ in range(25):
        at = chance.randrange(2000, len(whole) - 600)
        for data in (
            whole[:at] + bytes(512) + whole[at + 512 :],
            whole[:at] + bytes(len(whole) - at - 2) + whole[-2:],
            whole[:at],
        ):
            with pytest.raises(UnreadableImageError):
                read(data)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("options", JPEG_KINDS, ids=str)
def test_the_oddities_of_whole_jpegs_are_accepted(read, options):
    half_plain = np.vstack([NOISE, np.full((900, 320, 3), 90, np.uint8)])
    for picture in (NOISE, half_plain, half_plain[::-1], half_plain[200:, :, 0]):
        whole = saved(picture, "JPEG", **options)
        tables_at = whole.index(b"\xff\xdb")
        padding = b"" if "progressive" in options else bytes(300)
        for data in (
            whole + b"a maker's trailer" + bytes(500),
            whole[:-2] + padding + whole[-2:],
            whole[:tables_at] + b"\0\0" + whole[tables_at:],
        ):
            assert np.array_equal(read(data), read(whole))


def test_a_usb_frame_may_end_in_rubbish_but_may_not_have_lost_a_packet():
    whole, chance = saved(NOISE, "JPEG", restart_marker_rows=1), random.Random(0)
    assert decode_whole(whole[:-2] + b"rubbish" * 9 + whole[-2:], is_padded=True) is not None
    for at in (chance.randrange(700, len(whole) - 3000) for _ in range(100)):
        with suppress(ValueError):
            assert decode_whole(whole[:at] + whole[at + 1012 :], is_padded=True) is None, at


@pytest.mark.parametrize(
    ("kind", "options"),
    [("PNG", {}), *(("TIFF", {"compression": each}) for each in ("tiff_lzw", "tiff_adobe_deflate", "jpeg"))],
    ids=str,
)
def test_other_packed_formats_with_a_hole_are_refused(read, kind, options):
    whole = saved(NOISE, kind, **options)
    assert read(whole).shape == read(saved(NOISE * 0, kind, **options)).shape == NOISE.shape
    at = len(whole) // 2
    with pytest.raises(UnreadableImageError):
        read(whole[:at] + bytes(2048) + whole[at + 2048 :])


def test_pixels_that_have_no_known_range_and_giant_pictures_are_refused(read):
    with pytest.raises(UnreadableImageError, match="float32"):
        read(saved(flat("F", 0.5), "TIFF"))
    with pytest.raises(UnreadableImageError, match="too many pixels"):
        read(b"P5 30000 30000 255 ")


def test_a_variant_that_pillow_knows_but_cannot_read_is_refused(read):
    whole = saved(flat("RGB", "red"), "DDS")
    with pytest.raises(UnreadableImageError):
        read(whole[:80] + bytes(4) + whole[84:])  # These bytes name the pixel format.


def test_spoiled_headers_give_a_picture_or_a_refusal_and_nothing_else(read):
    chance, outcomes = random.Random(0), []
    for whole in [*STORED_AS_200.values(), saved(flat("RGB", "red"), "JPEG")] * 40:
        data = bytearray(whole)
        for _ in range(3):
            data[chance.randrange(min(len(data), 200))] = chance.choice([0, 1, 2, 5, 48, 255])
        with suppress(UnreadableImageError):
            outcomes.append(read(bytes(data)).dtype)
    assert set(outcomes) == {np.dtype("u1"), np.dtype("u2")}


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_jpeg_is_turned_as_opencv_turns_it(read, orientation):
    (exif := Image.Exif())[274] = orientation
    data = saved(NOISE, "JPEG", exif=exif)
    assert np.array_equal(read(data), cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR))
