"""Compressed audio, and the audio track of a video, through FFmpeg."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BufferedReader

import av
from av.container import InputContainer

from oddhum.audio.decoders.protocol import (
    SampleBlocks,
    SampleStream,
    create_channel_names,
    create_decoding_error,
    create_truncation_error,
)
from oddhum.audio.timestamps import parse_timestamp
from oddhum.support.errors import InputError

# Without this list FFmpeg would also follow a playlist to other files and URLs.
_DEMUXERS = "aac,aiff,amr,au,caf,flac,matroska,mov,mp3,ogg,w64,wav"
_LOSSLESS_CODECS = re.compile(r"flac|alac|pcm_[suf](16|24|32|64).*")
_ENCODING_NAMES = frozendict(vorbis="OGG", mp3float="MP3", pcm_u8="8-bit", pcm_s8="8-bit")
_TIME_TAGS = ("com.apple.quicktime.creationdate", "creation_time", "date")
# Declared durations include the encoder's delay and padding.
_DURATION_TOLERANCE_SECONDS, _DURATION_TOLERANCE_FRAMES = 0.1, 3
# Xing's flags must include the frame count (1) and the byte count (2).
_MP3_SIZE_FIELD = re.compile(
    rb"(?:(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f]....|VBRI......)(....)", re.DOTALL
)
_MAX_OGG_PAGE_BYTES, _OGG_END_OF_STREAM = 65_307, 0x04  # RFC 3533, section 6


@contextmanager
def open_ffmpeg(file: BufferedReader) -> Iterator[SampleStream]:
    try:
        options = {"format_whitelist": _DEMUXERS}
        with av.open(_UnnamedFile(file), "r", options=options) as container:
            yield _create_stream(file, container)
    except av.FFmpegError as error:
        raise create_decoding_error(str(error.strerror)) from error


class _UnnamedFile:
    """Hides the file's name, so that its suffix cannot influence FFmpeg's choice of a demuxer."""

    def __init__(self, file: BufferedReader) -> None:
        self.read, self.tell, self._file = file.read, file.tell, file

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._file.seek(offset, whence)
        except OSError, ValueError:  # PyAV would print the exception to standard error
            return -1


def _create_stream(file: BufferedReader, container: InputContainer) -> SampleStream:
    if not container.streams.audio:
        raise InputError("the file has no audio track")
    track = container.streams.audio[0]
    if track.cctx is None or not track.cctx.sample_rate:
        raise create_decoding_error("the audio track cannot be decoded")
    sample_rate, channel_count = track.cctx.sample_rate, track.cctx.channels
    declared_seconds = _get_declared_seconds(container)
    check_completeness = {"mp3": _is_mp3_complete, "ogg": _is_ogg_complete}
    is_complete = check_completeness.get(container.format.name, lambda _: True)(file)

    def decode_blocks() -> SampleBlocks:
        converter = av.AudioResampler("fltp", threads=1)
        for frame in _decode_frames(container):
            if (frame.sample_rate, frame.layout.nb_channels) != (sample_rate, channel_count):
                raise InputError("the sample rate or channel count changes; split the file there")
            yield from (converted.to_ndarray() for converted in converter.resample(frame))

    def read_blocks(channel_indices: Sequence[int]) -> SampleBlocks:
        seconds = longest_block_seconds = 0.0
        for block in decode_blocks():
            seconds += block.shape[1] / sample_rate
            longest_block_seconds = max(longest_block_seconds, block.shape[1] / sample_rate)
            yield block[list(channel_indices)]
        tolerance = max(
            _DURATION_TOLERANCE_SECONDS,
            _DURATION_TOLERANCE_FRAMES * longest_block_seconds if lossy_encoding else 0,
        )
        if seconds < declared_seconds - tolerance:
            raise create_truncation_error(f"{seconds:.1f} of {declared_seconds:.1f} s")
        if not is_complete:
            raise create_truncation_error(f"the stream breaks off at {seconds:.1f} s")

    tags = {key.lower(): text for key, text in (container.metadata | track.metadata).items()}
    start_times = (parse_timestamp(tags.get(tag, "")) for tag in _TIME_TAGS)
    lossy_encoding = get_lossy_encoding(container)
    return SampleStream(
        sample_rate=sample_rate,
        frame_count=round((declared_seconds or _measure_seconds(file)) * sample_rate),
        channel_names=create_channel_names(channel_count),
        read_blocks=read_blocks,
        lossy_encoding=lossy_encoding,
        recorded_at=next(filter(None, start_times), None),
        is_header_final=is_complete,
    )


def _decode_frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    for packet in container.demux(container.streams.audio[0]):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            # The MP3 demuxer passes on the tags at the end of a file and between joined files.
            if not bytes(packet).startswith((b"ID3", b"TAG", b"APETAGEX")):
                raise


def get_lossy_encoding(container: InputContainer) -> str:
    """The name of the first audio track's encoding if it is lossy, else an empty string."""
    codec_name = container.streams.audio[0].cctx.codec.name
    if _LOSSLESS_CODECS.fullmatch(codec_name):
        return ""
    if codec_name == "aac" and "m4a" in container.format.name:
        return "M4A"
    return _ENCODING_NAMES.get(codec_name, codec_name.upper())


def _get_declared_seconds(container: InputContainer) -> float:
    """The audio track's duration according to the header, or 0 if FFmpeg could only estimate it."""
    track, demuxer = container.streams.audio[0], container.format.name
    if demuxer in ("aac", "amr", "mp3"):
        return 0.0
    if track.duration and track.time_base:
        return float(track.duration * track.time_base)
    if len(container.streams) > 1:  # the container's duration may be that of a video track
        return 0.0
    return max((container.duration or 0) - max(container.start_time or 0, 0), 0) / av.time_base


def _measure_seconds(file: BufferedReader) -> float:
    """The sum of the packets' durations, which needs no decoding."""
    with _preserve_position(file):
        file.seek(0)
        with av.open(_UnnamedFile(file), "r", options={"format_whitelist": _DEMUXERS}) as container:
            track = container.streams.audio[0]
            tick_count = sum(packet.duration or 0 for packet in container.demux(track))
            return float(tick_count * (track.time_base or 0))


def _is_mp3_complete(file: BufferedReader) -> bool:
    """False if a Xing or VBRI header, which follows any ID3v2 tag, declares more bytes."""
    with _preserve_position(file):
        file.seek(0)
        tag = file.read(10)
        tag_size = sum(byte << 7 * index for index, byte in enumerate(reversed(tag[6:])))
        start = file.seek(10 + tag_size if tag.startswith(b"ID3") else 0)
        size_field = _MP3_SIZE_FIELD.search(file.read(64))
        file_size = file.seek(0, os.SEEK_END)
    declared_size = int.from_bytes(size_field[1]) if size_field else 0
    return declared_size <= file_size - start or declared_size == file_size  # some count the tag


def _is_ogg_complete(file: BufferedReader) -> bool:
    """Whether the file ends with a complete page that ends a stream."""
    with _preserve_position(file):
        file.seek(max(file.seek(0, os.SEEK_END) - _MAX_OGG_PAGE_BYTES, 0))
        page = file.read().rpartition(b"OggS\0")[2]
    if len(page) < 22:
        return False
    flags, segment_count = page[0], page[21]
    page_size = 22 + segment_count + sum(page[22 : 22 + segment_count])
    return bool(flags & _OGG_END_OF_STREAM) and len(page) >= page_size


@contextmanager
def _preserve_position(file: BufferedReader) -> Iterator[None]:
    position = file.tell()
    try:
        yield
    finally:
        file.seek(position)
