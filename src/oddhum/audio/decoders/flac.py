"""FLAC through libsndfile, which decodes it faster than FFmpeg and loads sooner."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from io import BufferedReader

import soundfile

from oddhum.audio.decoders.protocol import (
    BLOCK_VALUE_COUNT,
    SampleBlocks,
    SampleStream,
    create_channel_names,
    create_decoding_error,
    create_truncation_error,
)
from oddhum.audio.timestamps import parse_timestamp
lazy from oddhum.audio.decoders.ffmpeg import open_ffmpeg

# STREAMINFO's 36-bit sample count, which is 0 if unknown: RFC 9639, section 8.2.
_FRAME_COUNT_BYTES, _FRAME_COUNT_MASK = slice(21, 26), (1 << 36) - 1


@contextmanager
def open_flac(file: BufferedReader) -> Iterator[SampleStream]:
    frame_count = int.from_bytes(file.peek()[_FRAME_COUNT_BYTES]) & _FRAME_COUNT_MASK
    if frame_count == 0:  # soundfile seeks after each read, which needs the length
        with open_ffmpeg(file) as stream:
            yield replace(stream, is_header_final=False)
        return

    def read_blocks(channel_indices: Sequence[int]) -> SampleBlocks:
        # Reading 16-bit samples as integers is five times faster than libsndfile's conversion.
        dtype = "int16" if decoder.subtype == "PCM_16" else "float32"
        decoded_count = 0
        while decoded_count < frame_count:
            block = decoder.read(BLOCK_VALUE_COUNT // decoder.channels, dtype, always_2d=True)
            if not len(block):
                raise create_truncation_error(f"{decoded_count:,} of {frame_count:,} samples")
            decoded_count += len(block)
            yield block.T[list(channel_indices)]

    # As bytes, a name need not be valid UTF-8. Windows has no such names, and requires text.
    name = file.name if os.name == "nt" else os.fsencode(file.name)
    try:
        with soundfile.SoundFile(name) as decoder:
            yield SampleStream(
                sample_rate=decoder.samplerate,
                frame_count=frame_count,
                channel_names=create_channel_names(decoder.channels),
                read_blocks=read_blocks,
                lossy_encoding="8-bit" if decoder.subtype == "PCM_S8" else "",
                recorded_at=parse_timestamp(decoder.date),
            )
    except soundfile.LibsndfileError as error:
        raise create_decoding_error(error.error_string) from error
