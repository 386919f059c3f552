"""An RTSP or HTTP stream, decoded by FFmpeg."""

import os
import ssl
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from urllib.parse import quote, urlsplit

import av

from oddhum.audio.decoders.ffmpeg import get_lossy_encoding
from oddhum.audio.options import ReadOptions
from oddhum.monitor.config import UrlConfig
from oddhum.monitor.sources.capture_queue import Block, Connection, Outage

PASSWORD_VARIABLE = "ODDHUM_STREAM_PASSWORD"
_BLOCK_SECONDS = 0.5
_OPEN_TIMEOUT_SECONDS, _READ_TIMEOUT_SECONDS = 15, 10
_FFMPEG_OPTIONS = frozendict(
    # Neither a redirect nor a playlist may make FFmpeg open a file or another protocol.
    protocol_whitelist="http,https,tcp,tls",
    format_whitelist="rtsp,wav,w64,au,flac,ogg,mp3,aac,matroska,mov,mpegts,flv,asf",
    tls_verify="1",
    rtsp_transport="tcp",  # a lost UDP packet would splice the signal
    allowed_media_types="audio",
    ignore_length="1",  # a live WAV stream outlasts any size in its header
    seekable="0",
    probesize="32768",
    analyzeduration="500000",  # microseconds
)


@dataclass(frozen=True)
class UrlCapture:
    """The first audio track of a stream. Every failure is an outage, the first one included."""

    config: UrlConfig
    is_live = True
    blocks_when_full = True

    @property
    def name(self) -> str:
        return self.config.display_name

    def connect(self, options: ReadOptions) -> Connection:
        try:
            yield from self._decode_blocks()
            cause = "the server ended it"
        except av.ExitError:
            cause = "timed out"
        except (av.FFmpegError, OSError) as error:
            cause = str(error.strerror)  # `str(error)` includes the URL
        except ValueError as error:
            cause = str(error)
        yield Outage(f"cannot read the stream at {self.name}: {cause}")

    def _decode_blocks(self) -> Iterator[Block]:
        # PyAV's bundled TLS library does not know where this system keeps its certificates.
        ca_file = ssl.get_default_verify_paths().cafile
        options = dict(_FFMPEG_OPTIONS) | ({"ca_file": ca_file} if ca_file else {})
        # Which of the options apply is known only once the server has answered.
        warnings.filterwarnings("ignore", category=av.UnusedOptionWarning, module=__name__)
        timeouts = _OPEN_TIMEOUT_SECONDS, _READ_TIMEOUT_SECONDS
        with av.open(self._build_url(), "r", container_options=options, timeout=timeouts) as source:
            if not source.streams.audio or not source.streams.audio[0].cctx.rate:
                raise ValueError("it has no audio track")
            track = source.streams.audio[0]
            lossy_encoding = get_lossy_encoding(source)
            converter = av.AudioResampler(
                "flt", threads=1, frame_size=round(_BLOCK_SECONDS * track.cctx.rate)
            )
            for packet_frame in chain(source.decode(track), [None]):
                for frame in converter.resample(packet_frame):
                    frames = frame.to_ndarray().reshape(frame.samples, -1)
                    yield Block(frames, frame.sample_rate, lossy_encoding)

    def _build_url(self) -> str:
        """Add the password from the environment to a URL that has a user name and no password."""
        parts, password = urlsplit(self.config.url), os.environ.get(PASSWORD_VARIABLE)
        if parts.username and parts.password is None and password:
            address = parts.netloc.rpartition("@")[2]
            parts = parts._replace(netloc=f"{parts.username}:{quote(password, safe='')}@{address}")
        return parts.geturl()
