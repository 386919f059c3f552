"""A model file that may be replaced while it is in use."""

from contextlib import suppress
from pathlib import Path

from oddhum.model.model import Model, load
from oddhum.monitor.bus import EventBus
from oddhum.monitor.events import Component
from oddhum.support.errors import OddhumError


class ModelLoader:
    """Loads the file at `path`, and detects later versions of it."""

    def __init__(self, path: Path, event_bus: EventBus) -> None:
        self._path, self._event_bus = path, event_bus
        self._version: tuple[int, ...] | None = None

    def load_model(self) -> Model:
        """Load the current version, or raise `InputError`."""
        self._version = self._get_version()
        return load(self._path)

    def load_changed_model(self) -> Model | None:
        """Return a new version, if there is one. An unreadable one is reported as a problem."""
        if self._get_version() == self._version:
            return None
        try:
            model = self.load_model()
        except (OddhumError, OSError) as error:
            self._event_bus.report_problem(Component.MODEL, f"keeping the previous model: {error}")
            return None
        self._event_bus.report_recovery(Component.MODEL)
        return model

    def _get_version(self) -> tuple[int, ...] | None:
        with suppress(OSError):
            status = self._path.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode
        return None
