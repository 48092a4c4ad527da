"""Decodes a video stream, and gives out only whole pictures. Every other frame is still accounted for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import av
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from edgeguard.capture.sources.double_check import DoubleCheck
from edgeguard.capture.sources.ffmpeg_log import LogLine, ffmpeg_log
from edgeguard.capture.sources.headers import Header, header_reader
from edgeguard.capture.sources.wholeness import GapCounter, Wholeness
from edgeguard.pixels import Picture, Yuv, plane_in

_LOST_PACKETS = re.compile(r"RTP: missed (\d+) packets")
# Damage that decoders mention without calling it an error.
_DAMAGE = re.compile(r"concealing \d+|EOI missing|overread \d+|Skipping invalid undecodable NALU")
# Errors about data beside the picture, which some healthy cameras cause in every frame.
_HARMLESS = re.compile(r"\bSEI\b|\bVUI\b|APP fields|\bEXIF\b|\bTIFF header|mmco: unref short failure")
_MISSING_REFERENCE = re.compile(r"Could not find ref|Duplicate POC")
# No decoder holds a frame back for longer than this.
_MAX_WAITING = 40
_MAX_LOST_FRAMES = 1000
# With other codecs, a sound packet may hold no picture to show.
_ONE_FRAME_A_PACKET = ("h264", "hevc", "mjpeg")
# Film grain that a stream asks for was never in the scene, so it is not painted on.
_OPTIONS = {"export_side_data": "film_grain"}
_PLANAR_FORMATS = {f"yuv{full}{chroma}p" for full in ("", "j") for chroma in (420, 422, 444)}
_MONO_FORMATS = ("gray", "gray16le", "gray16be")
# By FFmpeg's numbers, the matrices that it can convert: BT.709, FCC, BT.601 twice, SMPTE 240M and BT.2020.
# The other BT.2020 is close enough. Players take any further one as unspecified, which means BT.601.
_MATRICES = {1: 1, 4: 4, 5: 5, 6: 6, 7: 7, 9: 9, 10: 9}
_UNSPECIFIED = _FULL_RANGE = 2


class Decoded(NamedTuple):
    picture: av.VideoFrame | None  # None if it is not whole.
    lost_before: int
    timestamp_s: float | None


@dataclass
class _Sent:
    """A packet whose frame has not been given out yet."""

    number: int
    pts: int | None
    is_whole: bool
    is_frame: bool


def reports_damage(lines: list[LogLine]) -> bool:
    return any(_DAMAGE.search(text) or (is_error and not _HARMLESS.search(text)) for is_error, text in lines)


class Decoder:
    def __init__(self, container: InputContainer, *, is_joining: bool, double_check: bool) -> None:
        """`is_joining`: the frames before the first whole one belong to the time before the connection."""
        self._container, self._stream = container, container.streams.video[0]
        self._codec = codec = self._stream.codec_context
        codec.options = _OPTIONS | codec.options
        if codec.name == "h264":
            codec.thread_count = 1  # With threads, FFmpeg does not check that a picture is complete.
        self._is_intra_only = codec.codec.intra_only
        self._headers = header_reader(codec.name, codec.extradata or b"")
        is_checked = double_check and codec.name == "hevc"
        self._double_check = DoubleCheck(codec.extradata or b"", _OPTIONS) if is_checked else None
        self._log, self._wholeness, self._gaps = ffmpeg_log(), Wholeness(), GapCounter()
        self._is_joining = is_joining
        self._waiting: list[_Sent] = []
        self._suspect_packets = 0
        # The frame that made the picture whole, until it has come out. Frames that are decoded after it
        # but shown before it may still be predicted from the damaged ones.
        self._whole_from: _Sent | None = None
        self.frames_since_key = 0

    @property
    def held_s(self) -> float | None:
        """A frame waits for the next one to begin, and then for those that the decoder holds back."""
        step, time_base = self._gaps.usual_step, self._stream.time_base
        return float((1 + self._reorder_depth()) * step * time_base) if step and time_base else None

    def frames(self) -> Iterator[Decoded]:
        for number, packet in enumerate(self._container.demux(self._stream)):
            if not packet.size and packet.dts is not None:
                continue  # A repeated frame. The decoder would take it for the end.
            for picture in self._decode(number, packet):
                yield from self._came_out(picture)
            yield from self._overdue()
        yield from self._give_up(list(self._waiting))

    def _decode(self, number: int, packet: "av.Packet[Any]") -> list[av.VideoFrame]:
        self._note_transport_loss(packet)
        pts, packet.pts = packet.pts, number  # The frame carries this number out of the decoder.
        is_late = not self._codec.has_b_frames and self._gaps.is_late(pts)
        data = bytes(packet)
        header = self._headers.read(data, is_key=packet.is_keyframe, is_late=is_late)
        pictures, has_failed = self._feed(packet, data, number)
        lines = self._log.take()
        if not packet.size:
            return pictures
        sent = _Sent(number, pts, is_whole=False, is_frame=not packet.is_discard)
        # The decoder may well complain about a leading frame, but no later frame depends on one.
        if not self._is_leading(sent) or header.frames_missing or self._suspect_packets:
            if header.frames_missing or any(_MISSING_REFERENCE.search(line.text) for line in lines):
                self._note_missing_frames(header.frames_missing)
            is_damaged = has_failed or packet.is_corrupt or header.is_malformed or reports_damage(lines)
            self._follow(sent, header, is_damaged=is_damaged)
        if header.starts_frame:
            self._waiting.append(sent)
        elif not sent.is_whole and self._waiting:
            self._waiting[-1].is_whole = False  # This may have been its second field.
        return pictures

    def _feed(self, packet: "av.Packet[Any]", data: bytes, number: int) -> tuple[list[av.VideoFrame], bool]:
        """The pictures that came out, and whether the packet failed."""
        if data and self._suspect_packets:
            return [], True  # Its pieces could be read as settings, which a decoder keeps past key frames.
        if self._double_check is not None:
            self._double_check.decode(data, number)
            self._log.take()
        try:
            return self._stream.decode(packet), False
        except (av.error.MemoryError, av.error.EOFError):
            raise
        except av.FFmpegError:  # Damage can look like anything, such as a feature that is not supported.
            return [], True

    def _is_leading(self, sent: _Sent) -> bool:
        key = self._whole_from
        return key is not None and key.pts is not None and sent.pts is not None and sent.pts < key.pts

    def _note_transport_loss(self, packet: "av.Packet[Any]") -> None:
        lost = sum(int(match[1]) for line in self._log.take() if (match := _LOST_PACKETS.match(line.text)))
        if lost or packet.is_corrupt:
            at_most = lost or _MAX_LOST_FRAMES
            self._gaps.loss_seen(at_least=0, at_most=at_most, within_frames=self._reach())
            # FFmpeg reads one frame ahead, so the loss is in this packet or the next. It drops an
            # incomplete JPEG by itself.
            self._suspect_packets = 0 if self._codec.name == "mjpeg" else 2

    def _note_missing_frames(self, at_least: int) -> None:
        self._gaps.loss_seen(at_least=at_least, at_most=_MAX_LOST_FRAMES, within_frames=self._reach())
        self._wholeness.damaged()

    def _reorder_depth(self) -> int:
        """How many frames the decoder holds back."""
        return self._codec.reorder_depth

    def _reach(self) -> int:
        return len(self._waiting) + 2 + 4 * self._reorder_depth()

    def _follow(self, sent: _Sent, header: Header, *, is_damaged: bool) -> None:
        was_whole = self._wholeness.is_whole
        if self._is_intra_only:
            header = Header(whole_after=0, is_closed=True)
        self.frames_since_key = 0 if header.whole_after is not None else self.frames_since_key + 1
        if is_damaged or self._suspect_packets:
            self._wholeness.damaged()
        else:
            self._wholeness.decoded(header)
        self._suspect_packets = max(0, self._suspect_packets - 1)
        sent.is_whole = self._wholeness.is_whole
        if sent.is_whole and not was_whole:
            self._whole_from = None if header.is_closed or not header.starts_frame else sent

    def _came_out(self, picture: av.VideoFrame) -> Iterator[Decoded]:
        is_cut_short = self._double_check is not None and not self._double_check.agrees(picture)
        sent = next((each for each in self._waiting if each.number == picture.pts), None)
        if sent is None:
            return
        if sent is self._whole_from:
            self._whole_from = None
        elif self._whole_from is not None and sent.number > self._whole_from.number:
            sent.is_whole = False  # It is a leading frame, though no timestamp said so.
        if (picture.is_corrupt or is_cut_short) and sent.is_whole:
            self._wholeness.damaged()
            for each in self._waiting:
                each.is_whole &= each.number < sent.number
        self._waiting.remove(sent)
        yield from self._give_up([each for each in self._waiting if _is_overtaken(each, sent)])
        yield from self._account(sent, picture if sent.is_whole else None)

    def _overdue(self) -> Iterator[Decoded]:
        """A decoder may give nothing for a damaged frame, and the camera must not seem silent meanwhile."""
        while len(self._waiting) > self._reorder_depth():
            first = min(self._waiting, key=_showing_order)
            if first.is_whole and len(self._waiting) <= _MAX_WAITING:
                return
            yield from self._give_up([first])

    def _give_up(self, dropped: list[_Sent]) -> Iterator[Decoded]:
        for sent in sorted(dropped, key=_showing_order):
            self._waiting.remove(sent)
            if sent is self._whole_from:
                self._whole_from = None
            if sent.is_frame and (not sent.is_whole or self._codec.name in _ONE_FRAME_A_PACKET):
                yield from self._account(sent, None)

    def _account(self, sent: _Sent, picture: av.VideoFrame | None) -> Iterator[Decoded]:
        lost = self._gaps.lost_before(sent.pts)
        time_base = self._stream.time_base
        timestamp_s = None if sent.pts is None or time_base is None else float(sent.pts * time_base)
        if not self._is_joining:
            yield Decoded(picture, lost, timestamp_s)
        elif picture is not None:
            self._is_joining = False
            yield Decoded(picture, 0, timestamp_s)


def _showing_order(sent: _Sent) -> tuple[int, int]:
    return sent.pts or 0, sent.number


def _is_overtaken(waiting: _Sent, shown: _Sent) -> bool:
    """A whole frame is left to wait, since some containers stamp frames in the order of decoding."""
    if waiting.is_whole:
        return shown.number - waiting.number > _MAX_WAITING
    return _showing_order(waiting) < _showing_order(shown)


class PictureReader:
    def __init__(self) -> None:
        self._reformatter = VideoReformatter()

    def read(self, frame: av.VideoFrame) -> Picture:
        """The usual formats stay in the decoder's own memory. The others become BGR."""
        name, matrix = frame.format.name, _MATRICES.get(frame.colorspace, _UNSPECIFIED)
        if name in _PLANAR_FORMATS:
            planes = [plane_in(memoryview(p), (p.height, p.width), p.line_size) for p in frame.planes]
            return Yuv(planes, matrix, "j" in name or frame.color_range == _FULL_RANGE)
        if name in _MONO_FORMATS:
            return frame.to_ndarray()
        # Cameras send tags that FFmpeg would refuse. Only the matrix and the range affect the pixels.
        frame.colorspace, frame.color_primaries, frame.color_trc = matrix, _UNSPECIFIED, _UNSPECIFIED
        # Further threads would take the cores from the model.
        return self._reformatter.reformat(frame, format="bgr24", threads=1).to_ndarray()
