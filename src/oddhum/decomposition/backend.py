"""The few operations of the solver that NumPy and JAX spell differently."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

import numpy as np

from oddhum.support.parallel import limit_blas_threads
from oddhum.support.types import FloatArray, IntArray
lazy from oddhum.decomposition.jax_backend import JaxBackend

_MIN_THREADED_SIZE = 2**19


class Backend(Protocol):
    """Control flow and row assignment. `chunk_size` bounds the elements of a temporary array."""

    chunk_size: int

    def configure_precision_and_threads(self, element_count: int) -> AbstractContextManager[object]:
        """Return the context in which to decompose an array of `element_count` elements."""

    def compile_function[F: Callable[..., Any]](self, function: F) -> F:
        """Compile a pure function whose first argument is static."""

    def fold_rows[S](self, function: Callable[[S, Any], S], state: S, rows: Any) -> S:
        """Apply `state = function(state, row)` for each of `rows`."""

    def select_branch[T](self, condition: Any, if_true: T, if_false: T) -> T:
        """Select one of two equally shaped nested tuples of arrays."""

    def set_rows(self, array: FloatArray, rows: slice, values: FloatArray) -> FloatArray:
        """Return `array` with `rows` replaced. The input may be overwritten."""

    def update_rows(self, stack: FloatArray, matrix: FloatArray, order: IntArray) -> FloatArray:
        """Set `stack[k] = max(matrix[k] @ stack, 0)` for each k in `order`, possibly in place."""


class NumpyBackend:
    """Runs eagerly and in place, on chunks that fit in the CPU cache."""

    chunk_size = 2**17

    def configure_precision_and_threads(self, element_count: int) -> AbstractContextManager[object]:
        return limit_blas_threads() if element_count < _MIN_THREADED_SIZE else nullcontext()

    def compile_function[F: Callable[..., Any]](self, function: F) -> F:
        return function

    def fold_rows[S](self, function: Callable[[S, Any], S], state: S, rows: Any) -> S:
        for row in rows:
            state = function(state, row)
        return state

    def select_branch[T](self, condition: Any, if_true: T, if_false: T) -> T:
        return if_true if condition else if_false

    def set_rows(self, array: FloatArray, rows: slice, values: FloatArray) -> FloatArray:
        array[rows] = values
        return array

    def update_rows(self, stack: FloatArray, matrix: FloatArray, order: IntArray) -> FloatArray:
        # The loop is bound by the interpreter, so it allocates and looks up nothing.
        updates = [(weights.dot, row) for weights, row in zip(matrix, stack, strict=False)]
        scratch, zeros = np.zeros((2, stack.shape[1]), stack.dtype)
        maximum = np.maximum
        for index in order.tolist():
            multiply, row = updates[index]
            maximum(multiply(stack, scratch), zeros, out=row)
        return stack


def is_jax_array(array: object) -> bool:
    """Return whether `array` is a JAX array or tracer, without importing JAX."""
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(array, jax.Array)


def get_backend(array: object) -> Backend:
    """Return the backend of the library that holds `array`."""
    return JaxBackend() if is_jax_array(array) else NumpyBackend()


def get_namespace(array: Any) -> Any:
    """Return `numpy` or `jax.numpy`, whichever holds `array`."""
    return array.__array_namespace__()
