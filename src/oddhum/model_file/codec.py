"""Validating codecs between Python values and a JSON structure with named arrays.

A schema is a tree of codecs. It spells out every stored name, so Python names can change freely.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

type Arrays = dict[str, NDArray[Any]]


class SchemaError(ValueError):
    """A stored value does not match its codec."""


class Codec(Protocol):
    def encode(self, value: Any, path: str, arrays: Arrays) -> Any:
        """Return the JSON node of `value`, and add its arrays to `arrays` below `path`."""

    def decode(self, node: Any, path: str, arrays: Arrays) -> Any:
        """Return the value of a JSON node, or raise `SchemaError` naming `path`."""


def _require(condition: bool, path: str, expected: str) -> None:
    if not condition:
        raise SchemaError(f"{path}: expected {expected}")


def _get_member(node: Any, key: str, member_type: type, path: str) -> Any:
    _require(isinstance(node, dict) and isinstance(node.get(key), member_type), path, key)
    return node[key]


@dataclass(frozen=True)
class Scalar:
    """A JSON number, string or boolean of exactly `value_type`."""

    value_type: type

    def encode(self, value: Any, path: str, arrays: Arrays) -> Any:
        return self.value_type(value)

    def decode(self, node: Any, path: str, arrays: Arrays) -> Any:
        accepted_types = (int, float) if self.value_type is float else (self.value_type,)
        _require(type(node) in accepted_types, path, self.value_type.__name__)
        return self.value_type(node)


@dataclass(frozen=True)
class Array:
    """An array with `dimension_count` axes and a NumPy dtype kind such as "f" or "i"."""

    dimension_count: int
    kind: str = "f"

    def encode(self, value: Any, path: str, arrays: Arrays) -> Any:
        arrays[path] = np.ascontiguousarray(value)
        return {"array": path}

    def decode(self, node: Any, path: str, arrays: Arrays) -> Any:
        name = _get_member(node, "array", str, path)
        _require(name in arrays, path, f"a tensor named {name}")
        array = arrays[name]
        matches = array.ndim == self.dimension_count and array.dtype.kind == self.kind
        _require(matches, path, f"{self.dimension_count} axes of dtype kind {self.kind!r}")
        _require(bool(np.isfinite(array).all()), path, "finite values")
        return array


@dataclass(frozen=True)
class Nullable:
    codec: Codec

    def encode(self, value: Any, path: str, arrays: Arrays) -> Any:
        return None if value is None else self.codec.encode(value, path, arrays)

    def decode(self, node: Any, path: str, arrays: Arrays) -> Any:
        return None if node is None else self.codec.decode(node, path, arrays)


@dataclass(frozen=True)
class TupleOf:
    codec: Codec

    def encode(self, value: Any, path: str, arrays: Arrays) -> Any:
        return [self.codec.encode(item, f"{path}.{i}", arrays) for i, item in enumerate(value)]

    def decode(self, node: Any, path: str, arrays: Arrays) -> Any:
        _require(isinstance(node, list), path, "a list")
        return tuple(self.codec.decode(item, f"{path}.{i}", arrays) for i, item in enumerate(node))


@dataclass(frozen=True)
class DictOf:
    """A dictionary with string keys."""

    codec: Codec

    def encode(self, value: Any, path: str, arrays: Arrays) -> Any:
        # Keys may be users' text, so arrays are named by index.
        members = {
            key: self.codec.encode(value[key], f"{path}.{index}", arrays)
            for index, key in enumerate(value)
        }
        return {"mapping": members}

    def decode(self, node: Any, path: str, arrays: Arrays) -> Any:
        members = _get_member(node, "mapping", dict, path)
        return {key: self.codec.decode(members[key], f"{path}.{key}", arrays) for key in members}


@dataclass(frozen=True)
class Record:
    """An object stored under `name`.

    Attributes:
        name: The stored record name.
        create: Builds the object from its attributes, given as keyword arguments.
        fields: Maps each stored field name to its attribute name and codec.
    """

    name: str
    create: Callable[..., Any]
    fields: Mapping[str, tuple[str, Codec]]

    def encode(self, value: Any, path: str, arrays: Arrays) -> Any:
        members = {
            key: codec.encode(getattr(value, attribute), f"{path}.{key}", arrays)
            for key, (attribute, codec) in self.fields.items()
        }
        return {"record": self.name, "fields": members}

    def decode(self, node: Any, path: str, arrays: Arrays) -> Any:
        _require(_get_member(node, "record", str, path) == self.name, path, self.name)
        members = _get_member(node, "fields", dict, path)
        _require(members.keys() >= self.fields.keys(), path, f"fields {list(self.fields)}")
        attributes = {
            attribute: codec.decode(members[key], f"{path}.{key}", arrays)
            for key, (attribute, codec) in self.fields.items()
        }
        return self.create(**attributes)


@dataclass(frozen=True)
class OneOf:
    """One of several records, selected by class when encoding and by name when decoding."""

    records: tuple[Record, ...]

    def encode(self, value: Any, path: str, arrays: Arrays) -> Any:
        record = next(record for record in self.records if record.create is type(value))
        return record.encode(value, path, arrays)

    def decode(self, node: Any, path: str, arrays: Arrays) -> Any:
        records = {record.name: record for record in self.records}
        name = _get_member(node, "record", str, path)
        _require(name in records, path, " or ".join(records))
        return records[name].decode(node, path, arrays)


INT, FLOAT, BOOL, STRING = Scalar(int), Scalar(float), Scalar(bool), Scalar(str)
