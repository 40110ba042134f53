"""The smallest ELF file that names the libraries that it links."""

import struct


def elf(*needed, padding=0):
    strings = b"\0" + b"".join(name.encode() + b"\0" for name in needed)
    start = 64 + 2 * 56
    tags = [(1, strings.index(b"\0" + name.encode() + b"\0") + 1) for name in needed]
    dynamic = b"".join(struct.pack("<qQ", *tag) for tag in [*tags, (5, start + padding), (0, 0)])
    at = start + padding + len(strings)
    head = b"\x7fELF\x02\x01".ljust(32, b"\0") + struct.pack("<QQ8xH6x", 64, 0, 2)
    segments = [(1, 0, 0, at + len(dynamic)), (2, at, at, len(dynamic))]
    table = b"".join(struct.pack("<I4xQQ8xQ16x", *segment) for segment in segments)
    return head + table + bytes(padding) + strings + dynamic
