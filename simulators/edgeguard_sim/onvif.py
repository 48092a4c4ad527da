"""An IP camera's ONVIF services, on loopback. It checks each request against the official schemas.

The schemas are those that onvif-zeep-async carries. `on_change` is how the encoder's new settings reach
whatever plays the camera's stream.
"""

import base64
import hashlib
import hmac
import threading
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from xml.sax.saxutils import escape

from lxml import etree

from edgeguard_sim.onvif_schemas import DEVICE, MEDIA, TYPES, schema_for

_SOAP = "http://www.w3.org/2003/05/soap-envelope"
_MAX_REQUEST_BYTES = 65_536
_CLOCK_TOLERANCE = timedelta(seconds=10)


@dataclass(frozen=True)
class Encoder:
    width: int
    height: int
    fps: int
    encoding: str = "H264"


class _FaultError(Exception):
    pass


class OnvifCamera:
    """`profiles` maps a name to its stream's URL and its encoder."""

    def __init__(
        self,
        profiles: Mapping[str, tuple[str, Encoder]],
        on_change: Callable[[str, Encoder], None],
        *,
        user: str,
        password: str,
        clock_error: timedelta = timedelta(0),
    ) -> None:
        self._urls = {name: url for name, (url, _) in profiles.items()}
        self.encoders = {name: encoder for name, (_, encoder) in profiles.items()}
        self.faults: deque[str] = deque(maxlen=100)
        self._on_change, self._user, self._password, self._clock_error = (
            on_change,
            user,
            password,
            clock_error,
        )
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request: bytes) -> tuple[int, str]:
        """The HTTP status and the SOAP envelope."""
        try:
            with self._lock:
                status, body = 200, self._operate(request)
        except (_FaultError, etree.XMLSyntaxError, etree.DocumentInvalid) as fault:
            self.faults.append(str(fault))
            reason = f'<s:Reason><s:Text xml:lang="en">{escape(str(fault))}</s:Text></s:Reason>'
            status, body = 400, f"<s:Fault><s:Code><s:Value>s:Sender</s:Value></s:Code>{reason}</s:Fault>"
        return status, f'<s:Envelope xmlns:s="{_SOAP}"><s:Body>{body}</s:Body></s:Envelope>'

    def _operate(self, request: bytes) -> str:
        envelope = etree.fromstring(request, etree.XMLParser(resolve_entities=False))
        call = envelope.find(f"{{{_SOAP}}}Body/*")
        if call is None or (name := etree.QName(call)).namespace not in (DEVICE, MEDIA):
            raise _FaultError("Action not supported")
        schema_for(name.namespace).assertValid(call)
        if name.localname != "GetSystemDateAndTime":
            self._check_login(envelope)
        operations = {
            "GetSystemDateAndTime": self._time,
            "GetServices": self._services,
            "GetProfiles": self._profiles,
            "GetStreamUri": self._stream_uri,
            "SetVideoEncoderConfiguration": self._set_encoder,
        }
        if name.localname not in operations:
            raise _FaultError("Action not supported")
        tag, content = f"r:{name.localname}Response", operations[name.localname](call)
        response = f'<{tag} xmlns:r="{name.namespace}" xmlns="{TYPES}">{content}</{tag}>'
        schema_for(name.namespace).assertValid(etree.fromstring(response))
        return response

    def _now(self) -> datetime:
        return datetime.now(timezone.utc) + self._clock_error

    def _check_login(self, envelope: Any) -> None:
        """WS-Security's UsernameToken, with a digest."""
        user, digest, nonce, created = (
            envelope.findtext(f".//{{*}}UsernameToken/{{*}}{field}", "")
            for field in ("Username", "Password", "Nonce", "Created")
        )
        expected = hashlib.sha1(base64.b64decode(nonce) + created.encode() + self._password.encode()).digest()
        if user != self._user or not hmac.compare_digest(base64.b64decode(digest), expected):
            raise _FaultError("Sender not authorized")
        if abs(datetime.fromisoformat(created.replace("Z", "+00:00")) - self._now()) > _CLOCK_TOLERANCE:
            raise _FaultError("Sender not authorized: the token has expired")

    def _time(self, _call: Any) -> str:
        now = self._now()
        time = _tags(Hour=now.hour, Minute=now.minute, Second=now.second)
        utc = _tags(Time=time, Date=_tags(Year=now.year, Month=now.month, Day=now.day))
        content = _tags(DateTimeType="Manual", DaylightSavings="false", UTCDateTime=utc)
        return f"<r:SystemDateAndTime>{content}</r:SystemDateAndTime>"

    def _services(self, _call: Any) -> str:
        return "".join(
            f"<r:Service><r:Namespace>{namespace}</r:Namespace>"
            f"<r:XAddr>http://127.0.0.1:{self.port}/onvif/{path}</r:XAddr>"
            f"<r:Version>{_tags(Major=2, Minor=40)}</r:Version></r:Service>"
            for namespace, path in ((DEVICE, "device_service"), (MEDIA, "media_service"))
        )

    def _profiles(self, _call: Any) -> str:
        return "".join(
            f'<r:Profiles token="{name}"><Name>{name}</Name><VideoEncoderConfiguration token="{name}">'
            f"{_encoder_xml(name, encoder)}</VideoEncoderConfiguration></r:Profiles>"
            for name, encoder in self.encoders.items()
        )

    def _stream_uri(self, call: Any) -> str:
        url = escape(self._urls[self._known(call.findtext("{*}ProfileToken"))])
        uri = _tags(Uri=url, InvalidAfterConnect="false", InvalidAfterReboot="false", Timeout="PT0S")
        return f"<r:MediaUri>{uri}</r:MediaUri>"

    def _set_encoder(self, call: Any) -> str:
        name = self._known(call.find("{*}Configuration").get("token"))
        width, height, fps, encoding = (
            call.findtext(f".//{{*}}{field}") for field in ("Width", "Height", "FrameRateLimit", "Encoding")
        )
        self.encoders[name] = Encoder(int(width), int(height), int(fps or self.encoders[name].fps), encoding)
        self._on_change(name, self.encoders[name])
        return ""

    def _known(self, token: str) -> str:
        if token not in self.encoders:
            raise _FaultError("No such token")
        return token


def _tags(**children: object) -> str:
    return "".join(f"<{name}>{content}</{name}>" for name, content in children.items())


def _encoder_xml(name: str, encoder: Encoder) -> str:
    return _tags(
        Name=name,
        UseCount=1,
        Encoding=encoder.encoding,
        Resolution=_tags(Width=encoder.width, Height=encoder.height),
        Quality=4,
        RateControl=_tags(FrameRateLimit=encoder.fps, EncodingInterval=1, BitrateLimit=4096),
        H264=_tags(GovLength=10, H264Profile="Main"),
        Multicast=_tags(Address=_tags(Type="IPv4", IPv4Address="0.0.0.0"), Port=0, TTL=0, AutoStart="false"),
        SessionTimeout="PT60S",
    )


def _handler(camera: OnvifCamera) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_POST(self) -> None:
            length = min(int(self.headers.get("Content-Length", 0)), _MAX_REQUEST_BYTES)
            status, envelope = camera.answer(self.rfile.read(length))
            self.send_response(status)
            self.send_header("Content-Type", "application/soap+xml; charset=utf-8")
            self.end_headers()
            self.wfile.write(envelope.encode())

        def log_message(self, *_: Any) -> None:
            pass

    return Handler
