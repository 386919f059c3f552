"""Nested dataclasses as a JSON structure and named arrays, without pickle."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime
from enum import Enum
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray


def serialize_record(value: object) -> tuple[str, dict[str, NDArray[Any]]]:
    """Return the JSON structure of `value`, and the arrays that it refers to by name."""
    arrays: dict[str, NDArray[Any]] = {}

    def encode_items(items: Iterable[tuple[Any, Any]]) -> list[Any]:
        return [encode_node(item) for item in items]

    def encode_node(node: Any) -> Any:
        match node:
            case np.ndarray():
                arrays[name := f"array_{len(arrays)}"] = node
                return {"array": name}
            case np.generic():
                return node.item()
            case Enum():
                return {"enum": _get_class_path(node), "value": node.value}
            case datetime():
                return {"datetime": node.isoformat()}
            case Mapping():
                return {"items": encode_items(node.items())}
            case tuple() | list():
                return [encode_node(item) for item in node]
            case _ if is_dataclass(node):
                items = ((f.name, getattr(node, f.name)) for f in fields(node) if f.init)
                return {"record": _get_class_path(node), "items": encode_items(items)}
        return node

    return json.dumps(encode_node(value)), arrays


def deserialize_record(structure: str, arrays: Mapping[str, NDArray[Any]]) -> Any:
    """Invert `serialize_record`. Sequences become tuples, and mappings become dicts.

    Raises:
        ValueError: `structure` names anything but a dataclass or enum of this package.
    """

    def decode_node(node: Any) -> Any:
        match node:
            case {"array": name}:
                return arrays[name]
            case {"enum": class_path, "value": value}:
                return _load_class(class_path)(value)
            case {"datetime": text}:
                return datetime.fromisoformat(text)
            case {"record": class_path, "items": items}:
                return _load_class(class_path)(**dict(decode_node(items)))
            case {"items": items}:
                return dict(decode_node(items))
            case list():
                return tuple(map(decode_node, node))
        return node

    return decode_node(json.loads(structure))


def _get_class_path(instance: object) -> str:
    return f"{type(instance).__module__}:{type(instance).__name__}"


def _load_class(class_path: str) -> Any:
    """The cache may be on a shared disk, so a cache file must not name an arbitrary callable."""
    module_name, _, class_name = class_path.partition(":")
    if module_name.startswith("oddhum."):
        candidate = getattr(import_module(module_name), class_name, None)
        if isinstance(candidate, type) and (issubclass(candidate, Enum) or is_dataclass(candidate)):
            return candidate
    raise ValueError(f"{class_path!r} is not a record type")
