"""Progress reporting for code that must not print."""

from collections.abc import Iterable
from typing import Protocol


class ProgressCallback(Protocol):
    """Wraps the steps of a task, as `tqdm` or `rich.progress.track` does."""

    def __call__[T](self, steps: Iterable[T], task: str, total: int | None, /) -> Iterable[T]: ...


def ignore_progress[T](steps: Iterable[T], task: str, total: int | None, /) -> Iterable[T]:
    return steps
