"""Reads and writes TFRecord files without TensorFlow."""

import contextlib
import gzip
import io
import os
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c

WINDOW_BITS = {"GZIP": 31, "ZLIB": 15}  # how zlib is told which header to use
HEADER_BYTES, FOOTER_BYTES = 12, 4
LARGEST_RECORD = 2**31  # no protocol buffer is larger


class DamagedShard(Exception):
    """A TFRecord file cannot be read. The message says what is wrong with it."""


class Shard(NamedTuple):
    path: str
    compression: str


def identify(path: str) -> Shard | None:
    """The file as a shard, or None if its first bytes are not those of one."""
    try:
        if not os.path.isfile(path):
            return None
        with open(path, "rb") as file:
            start = file.read(4096)
    except OSError:
        return None
    if _is_header(start[:HEADER_BYTES]):
        return Shard(path, "")
    for compression, bits in WINDOW_BITS.items():
        with contextlib.suppress(zlib.error):
            if _is_header(zlib.decompressobj(bits).decompress(start, HEADER_BYTES)):
                return Shard(path, compression)
    return None


def inflation(shard: Shard) -> float:
    """About how many bytes of records one byte of the file holds."""
    if shard.compression:
        with contextlib.suppress(OSError, zlib.error), open(shard.path, "rb") as file:
            start, unpacker = file.read(1 << 18), zlib.decompressobj(WINDOW_BITS[shard.compression])
            unpacked = unpacker.decompress(start, 1 << 24)
            return len(unpacked) / (
                len(start) - len(unpacker.unconsumed_tail + unpacker.unused_data)
            )
    return 1.0


def read_records(
    shard: Shard, wanted: Callable[[int], bool] = lambda index: True
) -> Iterator[tuple[int, bytes | None]]:
    """Every record's index, with its bytes if it is wanted. The others are stepped over."""
    index = 0
    try:
        with _open(shard) as stream:
            while header := stream.read(HEADER_BYTES):
                if len(header) < HEADER_BYTES:
                    raise EOFError
                if not _is_header(header):
                    raise DamagedShard(f"damaged shard (bad length at record {index})")
                (length,) = struct.unpack_from("<Q", header)
                record = None
                if wanted(index):
                    record = stream.read(length)
                elif shard.compression:
                    stream.read(length)
                else:
                    stream.seek(length, os.SEEK_CUR)
                footer = stream.read(FOOTER_BYTES)
                if len(footer) < FOOTER_BYTES:
                    raise EOFError
                if record is not None and footer != masked_crc(record):
                    raise DamagedShard(f"damaged shard (bad checksum at record {index})")
                yield index, record
                index += 1
    except EOFError:
        raise DamagedShard(f"damaged shard (cut short at record {index})") from None
    except (zlib.error, gzip.BadGzipFile) as error:
        raise DamagedShard(f"damaged shard ({error})") from None
    except OSError as error:
        raise DamagedShard(f"unreadable ({error.strerror})") from None


def write_shards(
    records: Iterable[bytes], folder: Path, name: str, shard_bytes: float, compression: str = ""
) -> list[str]:
    """Write the records in order, starting a new shard at `shard_bytes`. Returns the file names."""
    names: list[str] = []
    remaining = iter(records)
    record = next(remaining, None)
    while record is not None:
        names.append(f"{name}-{len(names):05}.tfrecord")
        packer = zlib.compressobj(wbits=WINDOW_BITS[compression]) if compression else None
        with open(folder / names[-1], "wb") as shard:
            size = 0
            while record is not None and (not size or size + len(record) + 16 <= shard_bytes):
                length = struct.pack("<Q", len(record))
                framed = length + masked_crc(length) + record + masked_crc(record)
                shard.write(packer.compress(framed) if packer else framed)
                size += len(framed)
                record = next(remaining, None)
            if packer:
                shard.write(packer.flush())
    return names


def masked_crc(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _is_header(header: bytes) -> bool:
    length = header[:8]
    return header[8:] == masked_crc(length) and int.from_bytes(length, "little") < LARGEST_RECORD


@contextlib.contextmanager
def _open(shard: Shard) -> Iterator[io.BufferedIOBase]:
    with open(shard.path, "rb") as file:
        if shard.compression == "GZIP":
            yield gzip.GzipFile(fileobj=file)
        elif shard.compression == "ZLIB":
            yield io.BufferedReader(_ZlibStream(file))
        else:
            yield file


class _ZlibStream(io.RawIOBase):
    """Reads a zlib file as a stream. The standard library has such a class only for gzip."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self.file, self.unpacker = file, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self.unpacker.eof:
            packed = self.unpacker.unconsumed_tail or self.file.read(1 << 16)
            if unpacked := self.unpacker.decompress(packed, len(buffer)):
                buffer[: len(unpacked)] = unpacked
                return len(unpacked)
            if not packed and not self.unpacker.eof:
                raise EOFError
        return 0
