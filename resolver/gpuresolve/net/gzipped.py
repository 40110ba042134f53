"""Inflating an answer as it arrives. urllib3 would take a stream without its end for whole."""

import zlib
from collections.abc import Iterable, Iterator

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_CHUNK = 2**18


def inflate(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the inflated bytes in bounded pieces. Raises zlib.error if they are cut or damaged."""
    stream = zlib.decompressobj(_GZIP_OR_ZLIB)
    for chunk in chunks:
        while chunk:
            if stream.eof:
                stream = zlib.decompressobj(_GZIP_OR_ZLIB)
            if piece := stream.decompress(chunk, _CHUNK):
                yield piece
            chunk = stream.unused_data if stream.eof else stream.unconsumed_tail
    if not stream.eof:
        raise zlib.error("the stream has no end")
