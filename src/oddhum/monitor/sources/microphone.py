"""A capture device, read by a child process.

PortAudio lists devices only when it starts, and its state is process-wide. With one process per
connection, a device that is plugged in again is found, and a driver that hangs or crashes affects
no other machine.
"""

import pickle
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec

from oddhum.audio.options import ReadOptions
from oddhum.monitor.sources.capture_queue import Block, Connection, Outage
from oddhum.support.errors import OddhumError, require_extra

_CHILD_COMMAND = sys.executable, "-P", "-m", "oddhum.monitor.sources.microphone_process"


class MicrophoneCapture:
    """A device that cannot be opened is an error at first, and an outage once it has worked.

    Args:
        device: An index, part of a device name, or None for the default input.
        sample_rate: The rate in Hz. If None, the model's is preferred to the device's own.
    """

    name = "microphone"
    is_live = True
    blocks_when_full = False

    def __init__(self, device: int | str | None, sample_rate: int | None) -> None:
        with require_extra("microphone"):
            if not find_spec("sounddevice"):  # importing it would start PortAudio here
                raise ModuleNotFoundError(name="sounddevice")
        self._device, self._sample_rate, self._has_connected = device, sample_rate, False

    def connect(self, options: ReadOptions) -> Connection:
        cause = "it stopped sending samples"
        # A new session keeps a terminal's Ctrl-C from the child. ALSA logs to standard error.
        with subprocess.Popen(
            _CHILD_COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as process:
            assert process.stdin
            assert process.stdout
            try:
                with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
                    with process.stdin:
                        pickle.dump((self._device, self._sample_rate, options), process.stdin)
                    while isinstance(message := pickle.load(process.stdout), Block):
                        self._has_connected = True
                        yield message
                    if isinstance(message, OddhumError) and not self._has_connected:
                        raise message
                    cause = str(message).splitlines()[0]
            finally:
                process.kill()
        yield Outage(f"the microphone failed; is it plugged in? ({cause})")
