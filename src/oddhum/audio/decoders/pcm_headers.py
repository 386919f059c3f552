"""The headers of WAV (also RF64 and Wave64), AIFF and CAF files, read without seeking.

Recorders leave wrong sizes in these headers. libsndfile and FFmpeg hide the declared size, so
neither a stale nor a truncated file can be recognized through them.
"""

import math
import struct
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from oddhum.audio.decoders.protocol import (
    create_decoding_error,
    create_truncation_error,
    validate_channel_count,
)
from oddhum.support.errors import InputError

type ByteOrder = Literal["little", "big"]

_WAVE_PCM, _WAVE_FLOAT, _WAVE_EXTENSIBLE = 0x0001, 0x0003, 0xFFFE
_CAF_FLOAT, _CAF_LITTLE_ENDIAN = 0x1, 0x2
_SAMPLE_TYPES = frozenset({"u1", "i1", "i2", "i3", "i4", "f4", "f8"})
_RETAINED_CHUNK_BYTE_COUNT = 1 << 16
# A recorder that writes to a pipe cannot know the size, and declares about 2 or 4 GiB.
_PLACEHOLDER_SIZES = (
    range(0x7F00_0000 - 64, 0x7F00_0000 + 64),
    range(0x7FFF_0000 - 64, 0x8001_0000),
    range(0xFFFF_0000, 1 << 32),
    range(1 << 62, 1 << 64),
)


class CompressedEncodingError(InputError):
    """The container is valid, but its samples are not linear PCM or floats."""


class ByteStream(Protocol):
    def read(self, size: int, /) -> bytes: ...


@dataclass(frozen=True)
class ChunkLayout:
    """How a container frames its chunks: an identifier, a size, the content and padding."""

    byte_order: ByteOrder
    id_width: int = 4
    size_width: int = 4
    alignment: int = 2
    size_includes_header: bool = False

    @property
    def header_width(self) -> int:
        return self.id_width + self.size_width

    def parse_header(self, header: bytes) -> tuple[bytes, int]:
        """A chunk's four-character identifier and its content's size in bytes."""
        size = int.from_bytes(header[self.id_width :], self.byte_order)
        return header[:4], max(size - self.header_width * self.size_includes_header, 0)

    def pad_size(self, size: int) -> int:
        return size + -size % self.alignment


@dataclass(frozen=True)
class PcmHeader:
    """The format of interleaved samples, and their position.

    Attributes:
        sample_type: The kind and the width in bytes, as NumPy spells them; `i3` is 24-bit.
        data_offset: The position of the first sample, in bytes.
        declared_byte_count: The size of the samples that the header states, right or not.
        metadata: The chunks before the samples, by identifier.
    """

    sample_rate: int
    channel_count: int
    sample_type: str
    byte_order: ByteOrder
    data_offset: int
    declared_byte_count: int
    chunk_layout: ChunkLayout
    metadata: frozendict[bytes, bytes]

    def __post_init__(self) -> None:
        validate_channel_count(self.channel_count)
        if self.sample_type not in _SAMPLE_TYPES:
            raise CompressedEncodingError("the samples are not 8- to 32-bit PCM or floats")

    @property
    def frame_size(self) -> int:
        """Bytes per sample of all channels."""
        return self.channel_count * int(self.sample_type[1])

    @property
    def data_size(self) -> int | None:
        """The declared size of the samples in bytes, or None if it is zero or a placeholder."""
        size = self.declared_byte_count
        return None if size == 0 or any(size in sizes for sizes in _PLACEHOLDER_SIZES) else size

    def decode_frames(self, content: bytes) -> NDArray[Any]:
        """The whole frames in `content`: (frames, channels), as floats or full-scale integers."""
        count = len(content) // self.frame_size * self.channel_count
        order = "<" if self.byte_order == "little" else ">"
        samples: NDArray[Any]
        if self.sample_type == "i3":
            # Overlapping 32-bit words, whose low byte belongs to the neighboring sample.
            padded = b"\0" + content if self.byte_order == "little" else content + b"\0"
            samples = np.ndarray(count, f"{order}i4", padded, strides=3) & -256
        else:
            samples = np.frombuffer(content, order + self.sample_type, count)
        return samples.reshape(-1, self.channel_count)


class _HeaderReader:
    """Sequential reads from a stream that may return fewer bytes than requested."""

    def __init__(self, stream: ByteStream, prefix: bytes) -> None:
        self._stream, self._prefix = stream, prefix
        self.position = 0
        self.chunks: dict[bytes, bytes] = {}

    def read_bytes(self, count: int) -> bytes:
        content, self._prefix = self._prefix[:count], self._prefix[count:]
        while len(content) < count:
            if not (part := self._stream.read(count - len(content))):
                raise create_truncation_error("it ends before its first sample")
            content += part
        self.position += count
        return content

    def skip_bytes(self, count: int) -> None:
        for start in range(0, count, _RETAINED_CHUNK_BYTE_COUNT):
            self.read_bytes(min(_RETAINED_CHUNK_BYTE_COUNT, count - start))

    def advance_to_chunk(self, target_id: bytes, layout: ChunkLayout) -> int:
        """Collect the chunks before `target_id`, and return the size that it declares."""
        while True:
            chunk_id, size = layout.parse_header(self.read_bytes(layout.header_width))
            if chunk_id == target_id:
                return size
            if not chunk_id.strip(b"\0"):
                raise create_decoding_error("the header has no data chunk")
            content = self.read_bytes(min(size, _RETAINED_CHUNK_BYTE_COUNT))
            self.chunks.setdefault(chunk_id, content)
            self.skip_bytes(layout.pad_size(size) - len(content))

    def unpack_chunk(self, chunk_id: bytes, fields: str) -> tuple[Any, ...]:
        try:
            return struct.unpack_from(fields, self.chunks[chunk_id])
        except KeyError, struct.error:
            name = chunk_id.decode().strip()
            raise create_decoding_error(f"the header has no valid {name} chunk") from None


def read_wav_header(stream: ByteStream, prefix: bytes = b"") -> PcmHeader:
    """Parse a WAV header, and leave `stream` at the first sample.

    Args:
        stream: A file or a pipe.
        prefix: Up to 44 bytes that were already read from the start of `stream`.

    Raises:
        InputError: The header is invalid or incomplete, or the samples are compressed.
    """
    reader = _HeaderReader(stream, prefix)
    magic = reader.read_bytes(12)[:4]
    if magic == b"riff":
        reader.skip_bytes(28)
        layout = ChunkLayout("little", 16, 8, alignment=8, size_includes_header=True)
    else:
        layout = ChunkLayout("big" if magic == b"RIFX" else "little")
    byte_count = reader.advance_to_chunk(b"data", layout)
    if b"ds64" in reader.chunks:
        [byte_count] = reader.unpack_chunk(b"ds64", "<8xQ")

    order = "<" if layout.byte_order == "little" else ">"
    tag, channel_count, sample_rate, frame_size, bit_depth = reader.unpack_chunk(
        b"fmt ", f"{order}HHI4xHH"
    )
    if tag == _WAVE_EXTENSIBLE:
        [tag] = reader.unpack_chunk(b"fmt ", f"{order}24xI")
    if tag not in (_WAVE_PCM, _WAVE_FLOAT):
        raise CompressedEncodingError(f"WAV format {tag:#06x} is compressed; use linear PCM")
    width = max(frame_size // max(channel_count, 1), -(-bit_depth // 8))
    kind = "f" if tag == _WAVE_FLOAT else "u" if width == 1 else "i"
    return PcmHeader(
        sample_rate=sample_rate,
        channel_count=channel_count,
        sample_type=f"{kind}{width}",
        byte_order=layout.byte_order,
        data_offset=reader.position,
        declared_byte_count=byte_count,
        chunk_layout=layout,
        metadata=frozendict(reader.chunks),
    )


def read_aiff_header(stream: ByteStream) -> PcmHeader:
    """Parse an AIFF or AIFF-C header, as `read_wav_header` does a WAV header."""
    reader, layout = _HeaderReader(stream, b""), ChunkLayout("big")
    is_aifc = reader.read_bytes(12).endswith(b"AIFC")
    chunk_size = reader.advance_to_chunk(b"SSND", layout)
    padding_size = int.from_bytes(reader.read_bytes(8)[:4])
    reader.skip_bytes(padding_size)
    if b"COMM" not in reader.chunks:
        raise CompressedEncodingError("the COMM chunk does not precede the samples")

    # The sample rate is an 80-bit extended-precision float.
    channel_count, bit_depth, exponent, mantissa = reader.unpack_chunk(b"COMM", ">h4xhHQ")
    encoding = reader.unpack_chunk(b"COMM", "18x4s")[0].lower() if is_aifc else b"none"
    if encoding not in (b"none", b"twos", b"sowt", b"fl32", b"fl64"):
        raise CompressedEncodingError(f"AIFF-C encoding {encoding!r} is compressed")
    return PcmHeader(
        sample_rate=round(mantissa * 2.0 ** min(exponent - 16_446, 0)),
        channel_count=channel_count,
        sample_type=f"{'f' if encoding.startswith(b'fl') else 'i'}{-(-bit_depth // 8)}",
        byte_order="little" if encoding == b"sowt" else "big",
        data_offset=reader.position,
        declared_byte_count=max(chunk_size - 8 - padding_size, 0),
        chunk_layout=layout,
        metadata=frozendict(reader.chunks),
    )


def read_caf_header(stream: ByteStream) -> PcmHeader:
    """Parse a Core Audio Format header, as `read_wav_header` does a WAV header."""
    reader, layout = _HeaderReader(stream, b""), ChunkLayout("big", 4, 8, alignment=1)
    reader.skip_bytes(8)
    chunk_size = reader.advance_to_chunk(b"data", layout)
    reader.skip_bytes(4)  # the edit count
    sample_rate, encoding, flags, frame_size, channel_count, bit_depth = reader.unpack_chunk(
        b"desc", ">d4sII4xII"
    )
    if encoding != b"lpcm" or 8 * frame_size != bit_depth * channel_count:
        raise CompressedEncodingError(f"CAF encoding {encoding!r} is not packed linear PCM")
    return PcmHeader(
        sample_rate=round(sample_rate) if math.isfinite(sample_rate) else 0,
        channel_count=channel_count,
        sample_type=f"{'f' if flags & _CAF_FLOAT else 'i'}{bit_depth // 8}",
        byte_order="little" if flags & _CAF_LITTLE_ENDIAN else "big",
        data_offset=reader.position,
        declared_byte_count=max(chunk_size - 4, 0),
        chunk_layout=layout,
        metadata=frozendict(reader.chunks),
    )
