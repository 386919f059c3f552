"""The `--channel` specification."""

import re
from collections.abc import Sequence

from oddhum.support.errors import InputError

_UNIT_SUFFIX = re.compile(r"\s*[(\[][^(\[]*[)\]]$")


def select_channels(spec: str, channel_names: Sequence[str]) -> tuple[int, ...]:
    """The indices of the channels that `spec` selects, in its order and without repeats.

    Args:
        spec: `all`, or a comma-separated list of indices from 0 and of names. A name may hold
            `*` wildcards and omit a unit in brackets; its case matters only if two names differ
            in nothing else. A mono recording without a name serves as any single channel.
        channel_names: Of the recording's signal channels.

    Raises:
        InputError: An item of `spec` matches no channel.
    """
    if spec.strip().lower() == "all":
        return tuple(range(len(channel_names)))
    items = [spec] if spec in channel_names else [item.strip() for item in spec.split(",")]
    is_mono = len(items) == len(channel_names) == 1 and not spec.startswith("-")
    if is_mono and (spec.isdecimal() or channel_names[0] == "0"):
        return (0,)
    return tuple(dict.fromkeys([*_match_item(item, channel_names) for item in items]))


def find_named_channels(names: Sequence[str], channel_names: Sequence[str]) -> tuple[int, ...]:
    """The index of each of `names`, or none if one is missing, ambiguous or only an index."""
    if all(channel_names.count(name) == 1 and not name.isdecimal() for name in names):
        return tuple(map(channel_names.index, names))
    return ()


def is_single_channel_spec(spec: str) -> bool:
    """Whether `spec` is one index or one name without wildcards."""
    return spec.strip().lower() != "all" and not set(spec) & set(",*")


def _match_item(item: str, channel_names: Sequence[str]) -> list[int]:
    if item.isdecimal():
        indices = [int(item)] if int(item) < len(channel_names) else []
    elif item in channel_names:
        indices = [channel_names.index(item)]
    else:
        pattern = re.compile(".*".join(map(re.escape, item.split("*"))), re.IGNORECASE)
        indices = [
            index
            for index, name in enumerate(channel_names)
            if pattern.fullmatch(name) or pattern.fullmatch(_UNIT_SUFFIX.sub("", name))
        ]
    if not indices:
        listing = ", ".join(
            name if name == str(index) else f"{index} ({name})"
            for index, name in enumerate(channel_names)
        )
        raise InputError(f"no channel {item or repr(item)}: the signal channels are {listing}")
    return indices
