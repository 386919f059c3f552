"""The child process of `MicrophoneCapture`.

It reads its pickled arguments from standard input. It writes pickled `Block`s to standard output,
and last the exception that ended the capture. It cannot outlive its parent: the next write fails,
or the watchdog expires.
"""

import faulthandler
import os
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

lazy import sounddevice

from oddhum.audio.channels import select_channels
from oddhum.audio.options import ReadOptions
from oddhum.monitor.sources.capture_queue import Block
from oddhum.support.errors import InputError, OddhumError

_BLOCK_SECONDS, _LATENCY_SECONDS = 0.25, 1.0
_OPEN_TIMEOUT_SECONDS, _READ_TIMEOUT_SECONDS = 30, 3


def main() -> None:
    with os.fdopen(os.dup(1), "wb") as pipe:
        os.dup2(2, 1)  # a driver's own output must not corrupt the pipe
        # This watchdog needs no GIL, so it also ends a driver call that never returns.
        faulthandler.dump_traceback_later(_OPEN_TIMEOUT_SECONDS, exit=True)
        try:
            for block in _capture_blocks(*pickle.load(sys.stdin.buffer)):
                pickle.dump(block, pipe)
                pipe.flush()
                faulthandler.dump_traceback_later(_READ_TIMEOUT_SECONDS, exit=True)
        except Exception as error:
            pickle.dump(error if isinstance(error, OddhumError) else OSError(str(error)), pipe)


def _capture_blocks(
    device: int | str | None, sample_rate: int | None, options: ReadOptions
) -> Iterator[Block]:
    settings = _select_settings(device, sample_rate, options)
    sample_rate = settings["samplerate"]
    with sounddevice.InputStream(**settings, latency=_LATENCY_SECONDS) as stream:
        while True:
            frames, has_overflowed = stream.read(round(_BLOCK_SECONDS * sample_rate))
            if has_overflowed:
                raise OSError("its input buffer overflowed")
            yield Block(frames, sample_rate)


def _select_settings(
    device: int | str | None, required_rate: int | None, options: ReadOptions
) -> dict[str, Any]:
    """Return stream settings with the fewest channels that include the selected ones."""
    description = _query_device(device)
    channel_count, default_rate = (
        description["max_input_channels"],
        description["default_samplerate"],
    )
    indices = select_channels(options.channel, tuple(map(str, range(channel_count))))
    sample_rates = [required_rate] if required_rate else [options.sample_rate, round(default_rate)]
    for sample_rate in filter(None, sample_rates):
        settings = {"device": device, "channels": max(indices) + 1, "samplerate": sample_rate}
        with suppress(sounddevice.PortAudioError):
            sounddevice.check_input_settings(**settings)
            return settings
    raise InputError(
        f"{description['name']} cannot record channel {options.channel} at {sample_rates[-1]} Hz. "
        f"It has {channel_count} channels at {default_rate:.0f} Hz; is it in use?"
    )


def _query_device(device: int | str | None) -> Any:
    try:
        inputs = [entry for entry in sounddevice.query_devices() if entry["max_input_channels"]]
    except OSError as error:  # the lazy import found no PortAudio library
        raise OddhumError(f"{error}; on Debian or Ubuntu, run: apt install libportaudio2") from None
    if not inputs:
        raise InputError("no input device is available; plug in a microphone")
    try:
        return sounddevice.query_devices(device, "input")
    except sounddevice.PortAudioError, ValueError:
        listing = "".join(f"\n  {entry['index']}  {entry['name']}" for entry in inputs)
        raise InputError(
            f"device={device!r} must match exactly one input device; available devices:{listing}"
        ) from None


if __name__ == "__main__":
    main()
