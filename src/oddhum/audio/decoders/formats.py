"""The table of input formats, and the choice of a decoder from a file's first bytes."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from oddhum.audio.decoders.protocol import Decoder
from oddhum.support.errors import InputError
lazy from oddhum.audio.decoders import delimited, ffmpeg, flac, matlab, npy, pcm

SIGNATURE_BYTE_COUNT = 512


@dataclass(frozen=True)
class Format:
    """One row of `FORMATS`.

    Attributes:
        name: As messages show it.
        signature: Matches the start of a file.
        suffixes: What directory scans look for. They play no part in decoding.
        get_decoder: Imports the decoder, so that a run loads only the libraries that it needs.
        is_table: Whether the format can also hold data other than a recording.
        is_signature_unique: False if arbitrary bytes, such as raw PCM, can match `signature`.
    """

    name: str
    signature: bytes
    suffixes: str
    get_decoder: Callable[[], Decoder] = lambda: ffmpeg.open_ffmpeg
    is_table: bool = False
    is_signature_unique: bool = True


FORMATS = (
    Format(
        "WAV",
        rb"(RIFF|RIFX|RF64|BW64)....WAVE|riff\x2e\x91\xcf\x11",
        ".wav .wave .bwf .rf64 .w64",
        lambda: pcm.open_wav,
    ),
    Format("AIFF", rb"FORM....AIF[FC]", ".aif .aiff .aifc", lambda: pcm.open_aiff),
    Format("FLAC", rb"fLaC", ".flac", lambda: flac.open_flac),
    Format("Ogg", rb"OggS", ".ogg .oga .opus"),
    # HEIF and AVIF images use the same container.
    Format("MP4", rb"....ftyp(?!hei|hev|mif1|msf1|avi[fs]|crx)", ".m4a .mp4 .mov .3gp"),
    Format("WebM", rb"\x1a\x45\xdf\xa3", ".webm .weba .mka .mkv"),
    Format("CAF", rb"caff\x00\x01", ".caf", lambda: pcm.open_caf),
    Format("AU", rb"\.snd\x00", ".au"),
    Format("AMR", rb"#!AMR", ".amr"),
    Format("MP3", rb"ID3[\x02-\x04]\x00", ".mp3"),
    # The sync word of an MPEG frame. FF FE is excluded: it is UTF-16's byte-order mark.
    Format("MPEG audio", rb"\xff[\xe0-\xfd]", ".aac", is_signature_unique=False),
    Format("NPY", rb"\x93NUMPY", ".npy", lambda: npy.open_npy, is_table=True),
    Format("MAT 7.3", rb".{124}\x00\x02IM", ".mat", lambda: matlab.open_mat_hdf5, is_table=True),
    Format(
        "MAT", rb".{124}(\x00\x01IM|\x01\x00MI)", ".mat", lambda: matlab.open_mat, is_table=True
    ),
    Format(
        "CSV",
        rb"[^\x00]+\Z",
        ".csv .tsv .txt",
        lambda: delimited.open_delimited,
        is_table=True,
        is_signature_unique=False,
    ),
)
AUDIO_SUFFIXES = frozenset({*row.suffixes.split() for row in FORMATS if not row.is_table})
TABLE_SUFFIXES = frozenset({*row.suffixes.split() for row in FORMATS if row.is_table})


@cache
def _compile_signatures() -> re.Pattern[bytes]:
    groups = (b"(?P<_%d>%b)" % (index, row.signature) for index, row in enumerate(FORMATS))
    return re.compile(b"|".join(groups), re.DOTALL)


def detect_format(head: bytes) -> Format | None:
    """The format of a file that starts with `head`, of up to `SIGNATURE_BYTE_COUNT` bytes."""
    match = _compile_signatures().match(head)
    return FORMATS[int(match.lastgroup[1:])] if match and match.lastgroup else None


def detect_container(head: bytes) -> str | None:
    """The name of the audio container that starts with `head`, of 16 bytes or more.

    Raw PCM gives None, so a bare MPEG sync word, which a sample can equal, is not reported.
    """
    row = detect_format(head)
    return row.name if row and row.is_signature_unique and not row.is_table else None


def select_decoder(head: bytes) -> Decoder:
    """The decoder for a file that starts with `head`.

    Raises:
        InputError: The content is in no supported format.
    """
    if (row := detect_format(head)) is not None:
        return row.get_decoder()
    if not head.strip(b"\0"):
        return ffmpeg.open_ffmpeg  # some MP3 encoders pad the start of the file with zeros
    raise InputError("not audio or a table in a supported format; save it as WAV or as UTF-8 CSV")
