"""A checksum embedded in a file, which shows that rats wrote the file and that it is unchanged."""

import hashlib
import struct
import zlib

_CHECKSUM_PREFIX = b"Written by rats, SHA-256 "
_COMMENT_TEMPLATES = {".html": b"<!-- %s -->\n", ".svg": b"<!-- %s -->\n", ".pdf": b"%% %s\n"}
_DEFAULT_TEMPLATE = b"\n%s\n"  # HDF5 ignores any bytes after the end of its data
_PNG_END_CHUNK_BYTES = 12  # the size of the IEND chunk, which must come last
_MAX_TRAILER_BYTES = 200  # the checksum starts within this distance of the end of a file


def _build_checksum_comment(content: bytes, suffix: str) -> bytes:
    """Return the checksum of `content`, as a comment that readers of `suffix` files ignore."""
    text = _CHECKSUM_PREFIX + hashlib.sha256(content).hexdigest().encode()
    if suffix != ".png":
        return _COMMENT_TEMPLATES.get(suffix, _DEFAULT_TEMPLATE) % text
    # A PNG chunk is the length of its data, its 4-byte type, the data, and a CRC.
    chunk = b"tEXtComment\0" + text
    return struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))


def _get_trailer_offset(content: bytes, suffix: str) -> int:
    """Return the offset in `content` of the bytes that must stay last: its end, except in a PNG."""
    return len(content) - _PNG_END_CHUNK_BYTES if suffix == ".png" else len(content)


def add_checksum(content: bytes, suffix: str) -> bytes:
    """Return `content` with its checksum embedded, in the form for a file ending in `suffix`."""
    suffix = suffix.lower()
    offset = _get_trailer_offset(content, suffix)
    return b"".join([content[:offset], _build_checksum_comment(content, suffix), content[offset:]])


def strip_checksum(file_bytes: bytes, suffix: str) -> bytes | None:
    """Return `file_bytes` without its checksum, or None if that is missing or does not match."""
    suffix = suffix.lower()
    end = _get_trailer_offset(file_bytes, suffix)
    start = end - len(_build_checksum_comment(b"", suffix))
    content = file_bytes[:start] + file_bytes[end:]
    return content if file_bytes[start:end] == _build_checksum_comment(content, suffix) else None


def has_checksum(file_bytes: bytes) -> bool:
    """Return whether `file_bytes` ends with a checksum, valid or not."""
    return _CHECKSUM_PREFIX in file_bytes[-_MAX_TRAILER_BYTES:]
