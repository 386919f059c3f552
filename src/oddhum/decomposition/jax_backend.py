"""The `Backend` for JAX arrays: each iteration is one compiled program on the array's device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp

# A GPU launches the kernels of one loop body together, which hides most of their latency.
_UNROLL_COUNT = 16


class JaxBackend:
    """Traces the control flow, so that no intermediate result returns to the host."""

    chunk_size = 2**26

    @contextmanager
    def configure_precision_and_threads(self, element_count: int) -> Iterator[None]:
        # A GPU would otherwise round float32 operands to ten bits. Gram matrices need float64.
        with jax.default_matmul_precision("highest"), jax.enable_x64():
            yield

    def compile_function(self, function: Any) -> Any:
        return _compile_once(function)

    def fold_rows[S](self, function: Callable[[S, Any], S], state: S, rows: Any) -> S:
        return jax.lax.scan(lambda carry, row: (function(carry, row), None), state, rows)[0]

    def select_branch(self, condition: Any, if_true: Any, if_false: Any) -> Any:
        return jax.tree.map(partial(jnp.where, condition), if_true, if_false)

    def set_rows(self, array: Any, rows: slice, values: Any) -> Any:
        return array.at[rows].set(values)

    def update_rows(self, stack: Any, matrix: Any, order: Any) -> Any:
        def update_row(stack: Any, inputs: Any) -> tuple[Any, None]:
            index, weights = inputs
            row = jnp.maximum((weights[:, None] * stack).sum(axis=0), 0)
            return jax.lax.dynamic_update_index_in_dim(stack, row, index, 0), None

        unroll_count = 1 if jax.default_backend() == "cpu" else _UNROLL_COUNT
        return jax.lax.scan(update_row, stack, (order, matrix[order]), unroll=unroll_count)[0]


@cache
def _compile_once(function: Callable[..., Any]) -> Any:
    return jax.jit(function, static_argnums=0)
