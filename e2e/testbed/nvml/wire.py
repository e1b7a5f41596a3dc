"""Protocol buffers written by hand, so that the stand-ins share no schema with the agent."""


def field(number: int, *parts: str | bytes) -> bytes:
    """A string, or a message made of the fields in `parts`."""
    body = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    length, rest = bytearray(), len(body)
    while rest > 0x7F:
        length.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([number << 3 | 2, *length, rest]) + body
