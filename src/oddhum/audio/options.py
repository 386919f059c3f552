"""How to read a recording."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """The settings that a model stores, so that later input is read like its training input.

    Attributes:
        channel: An index from 0, a comma-separated list, "all", or a name with * wildcards.
        sample_rate: The rate in Hz of inputs that do not state their own.
        training_names: The names of the channels that `channel` selected in training. A table
            that has them all is read by name, whatever the order of its columns.
    """

    channel: str = "0"
    sample_rate: int | None = None
    training_names: tuple[str, ...] = ()
