"""The settings in an XML text. Expat reads no other file, and bounds what entities expand to."""

from rfgrn.errors import InputError

MAX_XML_BYTES = 2**22


def xml_fields(text: bytes) -> dict[str, str]:
    """The text of the first element of each name, at any depth and without its namespace."""
    from xml.etree import ElementTree

    if len(text) > MAX_XML_BYTES:
        raise InputError(f"has XML over the limit of {MAX_XML_BYTES >> 20} MiB; save the samples as SigMF")
    fields: dict[str, str] = {}
    for element in ElementTree.fromstring(text).iter():
        if value := (element.text or "").strip():
            fields.setdefault(element.tag.rpartition("}")[2], value)
    return fields
