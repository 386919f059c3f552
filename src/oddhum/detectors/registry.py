"""The table of detection methods. Importing it loads no NumPy, so `--help` can list them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from oddhum.support.errors import InputError
lazy from oddhum.detectors.autoencoder.trainer import AutoencoderTrainer
lazy from oddhum.detectors.protocol import DetectorTrainer
lazy from oddhum.detectors.signature.trainer import SignatureTrainer

type Method = str
"""A key of `METHODS`."""
type Rank = int | Literal["auto"] | None
"""A component count, "auto" to select it from the data, or None for the method's default."""
type _TrainerFactory = Callable[[Method, Rank, int, int], DetectorTrainer]


@dataclass(frozen=True)
class MethodInfo:
    """Static properties of a detection method.

    Attributes:
        display_name: The name in tables and figures.
        create_trainer: Takes the method, the rank, the seed and the channel count.
        is_deterministic: Whether the seed has no effect.
        is_in_paper: Whether the paper's protocol includes the method.
        default_rank: The rank in the paper's figures, or None if the method has no rank.
    """

    display_name: str
    create_trainer: _TrainerFactory
    is_deterministic: bool = False
    is_in_paper: bool = False
    default_rank: int | None = None


def _create_autoencoder_trainer(method: Method, rank: Rank, seed: int, _: int) -> DetectorTrainer:
    return AutoencoderTrainer(method, rank, seed)


DEFAULT_METHOD = "signature"
METHODS = frozendict(
    signature=MethodInfo(
        "signature", lambda *settings: SignatureTrainer(settings[-1]), is_deterministic=True
    ),
    nncp=MethodInfo("nnCP", _create_autoencoder_trainer, is_in_paper=True, default_rank=20),
    nmf=MethodInfo("NMF", _create_autoencoder_trainer, is_in_paper=True, default_rank=10),
    baseline=MethodInfo("baseline", _create_autoencoder_trainer, is_in_paper=True),
)
# The paper's tables list the baseline first.
PAPER_METHODS = tuple(name for name in reversed(METHODS) if METHODS[name].is_in_paper)
DEFAULT_RANKS = frozendict(
    {name: rank for name in PAPER_METHODS if (rank := METHODS[name].default_rank)}
)


def create_trainer(
    method: Method, rank: Rank = None, seed: int = 0, channel_count: int = 1
) -> DetectorTrainer:
    """Return the trainer of `method`.

    Raises:
        InputError: `method` is unknown, or `rank` is not None, "auto" or a positive integer.
    """
    if method not in METHODS:
        raise InputError(f"no method {method!r}; choose from {', '.join(METHODS)}")
    if rank not in (None, "auto") and not (hasattr(rank, "__index__") and int(rank) >= 1):
        raise InputError(f'rank must be "auto" or an integer of at least 1, got {rank!r}')
    return METHODS[method].create_trainer(method, rank, seed, channel_count)
