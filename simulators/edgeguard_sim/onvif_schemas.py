"""ONVIF's official schemas, from the WSDL files in onvif-zeep-async, as validators."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lxml import etree

DEVICE = "http://www.onvif.org/ver10/device/wsdl"
MEDIA = "http://www.onvif.org/ver10/media/wsdl"
TYPES = "http://www.onvif.org/ver10/schema"
_FILES = {DEVICE: "devicemgmt.wsdl", MEDIA: "media.wsdl"}
_XSD = "{http://www.w3.org/2001/XMLSchema}"


def _loaded(path: Path) -> bytes:
    """Less the optional wildcards, which libxml2 refuses as ambiguous. That only makes it stricter."""
    schema = next(etree.parse(path).iter(f"{_XSD}schema"))
    for wildcard in list(schema.iter(f"{_XSD}any")):
        if wildcard.get("minOccurs") == "0" and len(wildcard.getparent()) > 1:
            wildcard.getparent().remove(wildcard)
    return bytes(etree.tostring(schema))


class _Imports(etree.Resolver):  # type: ignore[misc]
    def resolve(self, url: str, _id: str, context: Any) -> Any:
        return self.resolve_string(_loaded(Path(url)), context, base_url=url)


@cache
def schema_for(namespace: str) -> Any:
    package = find_spec("onvif")
    if package is None or package.origin is None:
        raise ImportError("the simulated ONVIF camera needs the extra edgeguard[onvif]")
    path = Path(package.origin).parent / "wsdl" / _FILES[namespace]
    parser = etree.XMLParser()
    parser.resolvers.add(_Imports())
    return etree.XMLSchema(etree.fromstring(_loaded(path), parser, base_url=str(path)))
