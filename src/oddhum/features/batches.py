"""The division of sources between worker processes and threads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, groupby
from pathlib import Path

from oddhum.audio.sources import Source
from oddhum.support.parallel import get_worker_count, map_in_processes

# Work is estimated in bytes of 16-bit audio, of which one core extracts about 80 MB a second.
_MIN_FILE_BYTE_COUNT = 100_000  # the fixed cost of a file
_BATCH_BYTE_COUNT = 2_500_000
_MIN_BYTES_PER_PROCESS = 25_000_000  # about the time that a process takes to start
# A worker returns all the results of a file at once, so a larger file is streamed.
_MAX_FILE_BYTE_COUNT = 16_000_000


def map_source_batches[R](
    process_batch: Callable[[Sequence[Source]], list[R]],
    process_in_threads: Callable[[Sequence[Source]], Iterable[R]],
    sources: Sequence[Source],
) -> Iterator[R]:
    """Yield the results of `sources` in order.

    Args:
        process_batch: Picklable. It is called in worker processes with a few files at a time, if
            there are enough consecutive small files to repay starting them.
        process_in_threads: Gives the same results for all other sources: arrays, which would have
            to be copied to a worker, large files, and small inputs.
    """
    sizes = map(_estimate_byte_count, sources)
    for _, group in groupby(zip(sources, sizes, strict=True), lambda pair: pair[1] > 0):
        files, byte_counts = zip(*group, strict=True)
        process_count = min(sum(byte_counts) // _MIN_BYTES_PER_PROCESS, get_worker_count())
        if process_count > 1:
            batches = _split_batches(files, byte_counts)
            yield from chain.from_iterable(map_in_processes(process_batch, batches, process_count))
        else:
            yield from process_in_threads(files)


def _estimate_byte_count(source: Source) -> int:
    """Return the cost of a source, or 0 if it is not suited to a worker process."""
    if not isinstance(source, Path):
        return 0
    size = 0
    with suppress(OSError):  # the decoder reports it
        size = source.stat().st_size
    return max(size, _MIN_FILE_BYTE_COUNT) if size <= _MAX_FILE_BYTE_COUNT else 0


def _split_batches(files: Sequence[Source], byte_counts: Sequence[int]) -> Iterator[list[Source]]:
    batch, batch_byte_count = [], 0
    for file, byte_count in zip(files, byte_counts, strict=True):
        batch.append(file)
        batch_byte_count += byte_count
        if batch_byte_count >= _BATCH_BYTE_COUNT:
            yield batch
            batch, batch_byte_count = [], 0
    if batch:
        yield batch
