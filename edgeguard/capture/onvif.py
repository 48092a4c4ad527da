"""Sets an IP camera's encoder back through ONVIF's media service. Needs the extra `edgeguard[onvif]`."""

import asyncio
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from onvif import ONVIFCamera

from edgeguard.errors import UserError
from edgeguard.ipc.camera_messages import AskOnvif

# FFmpeg's names, and ONVIF's. The media service has none for H.265.
_ENCODINGS = {"h264": "H264", "mjpeg": "JPEG", "mpeg4": "MPEG4"}
_RTSP_SETUP = {"Stream": "RTP-Unicast", "Transport": {"Protocol": "RTSP"}}
_MAX_PROFILES = 32


def put_back(order: AskOnvif) -> None:
    try:
        asyncio.run(asyncio.wait_for(_put_back(order), order.timeout_s))
    except asyncio.TimeoutError:
        raise UserError("there was no answer within restore_timeout") from None


async def _put_back(order: AskOnvif) -> None:
    url = urlsplit(order.url)
    login = url if url.username else urlsplit(order.source)
    camera = ONVIFCamera(
        url.hostname or "",
        url.port or 80,
        unquote(login.username or ""),
        unquote(login.password or ""),
        no_cache=True,
        adjust_time=True,  # a camera refuses a login that is dated by another clock
        nat_override=True,  # the login goes to the configured address, whatever others the camera names
    )
    try:
        await camera.update_xaddrs()
        media = await camera.create_media_service()
        encoder = (await _profile(media, order)).VideoEncoderConfiguration
        _pin(encoder, order.pins)
        await media.SetVideoEncoderConfiguration({"Configuration": encoder, "ForcePersistence": True})
    finally:
        await camera.close()


async def _profile(media: Any, order: AskOnvif) -> Any:
    """Never a guess: another profile is somebody else's stream."""
    profiles = [
        each for each in (await media.GetProfiles())[:_MAX_PROFILES] if each.VideoEncoderConfiguration
    ]
    if order.profile is not None:
        found = [each for each in profiles if order.profile in (each.token, each.Name)]
    else:
        found = []
        for each in profiles:
            stream = await media.GetStreamUri({"StreamSetup": _RTSP_SETUP, "ProfileToken": each.token})
            found += [each] if _is_same_stream(order.source, stream.Uri) else []
    if len({each.VideoEncoderConfiguration.token for each in found}) != 1:
        names = ", ".join(str(each.Name) for each in profiles)
        raise UserError(f"set onvif_profile to the profile that serves this source, one of: {names}")
    return found[0]


def _is_same_stream(source: str, advertised: str) -> bool:
    """Cameras add query parameters of their own, and do not know the address that we reach them by."""
    ours, theirs = urlsplit(source), urlsplit(advertised)
    same_path = ours.path.strip("/").lower() == theirs.path.strip("/").lower()
    return same_path and set(parse_qsl(ours.query)) <= set(parse_qsl(theirs.query))


def _pin(encoder: Any, pins: Mapping[str, Any]) -> None:
    encoder.Resolution.Width, encoder.Resolution.Height = pins["width"], pins["height"]
    if "fps" in pins and encoder.RateControl is not None:
        encoder.RateControl.FrameRateLimit = max(1, round(pins["fps"]))
        encoder.RateControl.EncodingInterval = 1
    if pins.get("codec") in _ENCODINGS:
        encoder.Encoding = _ENCODINGS[pins["codec"]]
