"""Uncompressed WAV, AIFF and CAF files, whatever size their headers declare."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from io import BufferedReader

from oddhum.audio.decoders.clip_comment import apply_clip_comment
from oddhum.audio.decoders.pcm_headers import (
    ChunkLayout,
    CompressedEncodingError,
    PcmHeader,
    read_aiff_header,
    read_caf_header,
    read_wav_header,
)
from oddhum.audio.decoders.protocol import (
    BLOCK_VALUE_COUNT,
    SampleBlocks,
    SampleStream,
    create_channel_names,
    create_truncation_error,
)
from oddhum.audio.timestamps import parse_timestamp
lazy from oddhum.audio.decoders.ffmpeg import open_ffmpeg

# Some recorders count the header as data.
_SIZE_TOLERANCE_BYTES = 256
_MAX_PADDING_BYTES = 1 << 16
_CHUNK_ID = re.compile(rb"(?!RIFF|data)[\w ]{4}")
_BEXT_ORIGINATION = slice(320, 330), slice(330, 338)  # date and time: EBU Tech 3285


def open_wav(file: BufferedReader) -> AbstractContextManager[SampleStream]:
    return _open_pcm(file, read_wav_header)


def open_aiff(file: BufferedReader) -> AbstractContextManager[SampleStream]:
    return _open_pcm(file, read_aiff_header)


def open_caf(file: BufferedReader) -> AbstractContextManager[SampleStream]:
    return _open_pcm(file, read_caf_header)


def _open_pcm(
    file: BufferedReader, read_header: Callable[[BufferedReader], PcmHeader]
) -> AbstractContextManager[SampleStream]:
    try:
        header = read_header(file)
    except CompressedEncodingError:
        file.seek(0)
        return open_ffmpeg(file)
    file_size = os.fstat(file.fileno()).st_size
    byte_count, trailing_chunks = _measure_data(file, header, file_size)
    frame_count = byte_count // header.frame_size
    declared = header.declared_byte_count
    is_truncated = (
        header.data_size is not None
        and declared > byte_count + _SIZE_TOLERANCE_BYTES
        and declared not in (file_size, file_size - 8)
    )

    def read_blocks(channel_indices: Sequence[int]) -> SampleBlocks:
        file.seek(header.data_offset)
        step = BLOCK_VALUE_COUNT // header.channel_count
        for start in range(0, frame_count, step):
            content = file.read(min(step, frame_count - start) * header.frame_size)
            samples = header.decode_frames(content).T
            yield samples if header.channel_count == 1 else samples[list(channel_indices)]
        if is_truncated:
            raise create_truncation_error(f"{byte_count:,} of {declared:,} declared bytes")

    metadata = header.metadata | trailing_chunks
    stream = SampleStream(
        sample_rate=header.sample_rate,
        frame_count=frame_count,
        channel_names=create_channel_names(header.channel_count),
        read_blocks=read_blocks,
        lossy_encoding="8-bit" if header.sample_type.endswith("1") else "",
        recorded_at=_find_start_time(metadata),
        is_header_final=declared > 0 and (byte_count - declared) % (1 << 32) == 0,
    )
    return nullcontext(apply_clip_comment(stream, metadata.get(b"LIST", b"")))


def _measure_data(
    file: BufferedReader, header: PcmHeader, file_size: int
) -> tuple[int, dict[bytes, bytes]]:
    """The true size of the samples in bytes, and the chunks after them.

    The declared size, modulo 4 GiB, is right if only metadata follows it. Otherwise the samples
    extend to the end of the file.
    """
    available = file_size - header.data_offset
    for size in range(header.declared_byte_count, available + 1, 1 << 32):
        # Not every writer pads a chunk of odd size.
        for padded_size in header.chunk_layout.pad_size(size), size:
            position = header.data_offset + padded_size
            chunks = _read_trailing_chunks(file, header.chunk_layout, position, file_size)
            if chunks is not None:
                return size, chunks
    return available, {}


def _read_trailing_chunks(
    file: BufferedReader, layout: ChunkLayout, position: int, file_size: int
) -> dict[bytes, bytes] | None:
    """The chunks from `position` to the end of the file, or None if samples are there."""
    chunks: dict[bytes, bytes] = {}
    while (remaining := file_size - position) >= layout.header_width:
        file.seek(position)
        content = file.read(_MAX_PADDING_BYTES)
        is_padding = len(content) == remaining and not content.strip(b"\0")
        is_id3_tag = re.match(rb"ID3[\x02-\x04]\0", content) or (
            content.startswith(b"TAG") and remaining == 128
        )
        if is_padding or is_id3_tag:
            break
        chunk_id, size = layout.parse_header(content[: layout.header_width])
        if not _CHUNK_ID.fullmatch(chunk_id) or size > remaining + _SIZE_TOLERANCE_BYTES:
            # Samples can resemble one chunk header by chance, but rarely that of a small chunk.
            return chunks if chunks and remaining < _MAX_PADDING_BYTES else None
        chunks[chunk_id] = content[layout.header_width :][:size]
        position += layout.header_width + layout.pad_size(size)
    return chunks


def _find_start_time(chunks: Mapping[bytes, bytes]) -> datetime | None:
    return next(filter(None, map(parse_timestamp, _iterate_time_fields(chunks))), None)


def _iterate_time_fields(chunks: Mapping[bytes, bytes]) -> Iterator[str]:
    """BWF's origination time, then the creation date of a LIST INFO chunk."""
    if bext := chunks.get(b"bext"):
        yield b" ".join(bext[field] for field in _BEXT_ORIGINATION).decode("latin-1")
    if match := re.search(rb"ICRD....([^\0]+)", chunks.get(b"LIST", b""), re.DOTALL):
        yield match[1].decode("latin-1")
