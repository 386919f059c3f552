"""Type aliases."""

import os
from typing import Any

lazy import numpy as np
lazy from numpy.typing import NDArray

type StrPath = str | os.PathLike[str]
type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]
