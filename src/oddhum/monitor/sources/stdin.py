"""A WAV stream, or raw mono signed 16-bit little-endian samples, from a pipe."""

import re
from collections.abc import Callable, Generator
from dataclasses import dataclass
from io import BufferedReader
from math import inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddhum.audio.decoders.formats import detect_container
from oddhum.audio.decoders.pcm_headers import read_wav_header
from oddhum.audio.options import ReadOptions
from oddhum.audio.recording import validate_sample_rate
from oddhum.monitor.sources.capture_queue import Block, Connection
from oddhum.support.errors import InputError

_SIGNATURE_SIZE, _READ_SIZE = 16, 1 << 18
_METADATA_CHUNK_HEADER = re.compile(rb"[\w ]{4}.{3}\0", re.DOTALL)  # an identifier and < 16 MB


@dataclass(frozen=True)
class StdinCapture:
    """Makes a writer that runs ahead wait, so that a recording can be replayed without loss.

    `sample_rate` is that of raw samples, in Hz.
    """

    file_descriptor: int
    sample_rate: int | None
    name = "stdin"
    is_live = False
    blocks_when_full = True

    def connect(self, options: ReadOptions) -> Connection:
        # Not `sys.stdin`: Python aborts at exit if a thread is still reading from that.
        with open(self.file_descriptor, "rb", closefd=False) as stream:
            prefix = stream.read(_SIGNATURE_SIZE)
            container = detect_container(prefix)
            if container == "WAV":
                while prefix:
                    prefix = yield from _read_wav_blocks(stream, prefix)
            elif container:
                raise InputError(
                    f"--stdin takes WAV or raw samples, got {container}; convert it with "
                    "`ffmpeg -i INPUT -f wav -`, or use --folder"
                )
            elif self.sample_rate is None:
                raise InputError("--stdin got no WAV header; give the raw samples' --rate in Hz")
            else:
                yield from _read_blocks(stream, self.sample_rate, 2, _decode_raw_frames, prefix)


def _read_wav_blocks(stream: BufferedReader, prefix: bytes) -> Generator[Block, None, bytes]:
    """Yield one WAV file's samples, and return the first bytes of a file that follows it.

    After the declared size comes metadata, another file (arecord starts one every 2 GiB), or,
    if the size is stale, more samples.
    """
    header = read_wav_header(stream, prefix)
    layout, size = header.chunk_layout, header.data_size
    sample_format = header.sample_rate, header.frame_size, header.decode_frames
    remainder = yield from _read_blocks(stream, *sample_format, max_size=size or inf)
    if not size:
        return b""
    padding = stream.read(layout.pad_size(size) - size)
    while (prefix := stream.read(layout.header_width)) and not prefix.startswith(b"RIFF"):
        if not _METADATA_CHUNK_HEADER.fullmatch(prefix):
            yield from _read_blocks(stream, *sample_format, remainder + padding + prefix)
            return b""
        stream.read(layout.pad_size(layout.parse_header(prefix)[1]))
    return prefix


def _read_blocks(
    stream: BufferedReader,
    sample_rate: int,
    frame_size: int,
    decode_frames: Callable[[bytes], NDArray[Any]],
    content: bytes = b"",
    max_size: float = inf,
) -> Generator[Block, None, bytes]:
    """Yield the frames of `content` and of up to `max_size` more bytes; return a partial frame.

    The first block may be empty, and then only announces the format.
    """
    validate_sample_rate(sample_rate)
    while True:
        size = len(content) - len(content) % frame_size
        yield Block(decode_frames(content[:size]), sample_rate)
        if not (received := stream.read1(int(min(_READ_SIZE, max_size)))):
            return content[size:]
        content, max_size = content[size:] + received, max_size - len(received)


def _decode_raw_frames(content: bytes) -> NDArray[Any]:
    return np.frombuffer(content, "<i2")[:, None]
