"""Dataclasses of arrays as .npz files without pickles, checked throughout when they are read."""

import io
import json
import math
import os
import zipfile
from dataclasses import MISSING, Field, dataclass, field, fields
from enum import EnumType
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from immuno_cli import limits
from immuno_cli.atomic import replacing
from immuno_cli.errors import ImmunoError, listing
from immuno_cli.store import format1
from immuno_cli.stored import TAGS

Stored = TypeVar("Stored")
FORMAT_VERSION = 2
# Each takes the metadata and arrays of its version to those of the next.
_UPGRADES = {1: format1.upgrade}
_PACKED = "packed"


def write_archive(path: str | Path, content: object) -> None:
    arrays = _Arrays()
    metadata = {"format_version": FORMAT_VERSION, **_flatten(content, "", arrays)}
    members: dict[str, Any] = arrays.named | (
        {_PACKED: np.frombuffer(arrays.packed, np.uint8)} if arrays.packed else {}
    )
    text = json.dumps(metadata, separators=(",", ":"))
    # NumPy takes four bytes for each character of a text, which a fleet's long one would feel.
    members["metadata"] = np.array(text.encode() if arrays.packed else text)
    with replacing(path) as stream:
        np.savez(stream, **members)


@dataclass
class _Arrays:
    named: dict[str, Any] = field(default_factory=dict)
    # Those of a fleet's groups, end to end: a zip member for each would take seconds to open.
    packed: bytearray = field(default_factory=bytearray)

    def put(self, array: Any, key: str | None) -> str | list[Any]:
        if key is not None:
            self.named[key[1:]] = array
            return key[1:]
        start, order = len(self.packed), "F" if array.flags.f_contiguous and array.ndim > 1 else "C"
        self.packed += array.tobytes(order) + bytes(-array.nbytes % 8 or 8)
        return [start, array.dtype.str, array.shape, order]


def _array(place: str | list[Any], arrays: dict[str, Any]) -> Any:
    if isinstance(place, str):
        return arrays[place]
    start, kind, shape, order = place
    return np.frombuffer(arrays[_PACKED], kind, math.prod(shape), start).reshape(shape, order=order)


def _flatten(value: Any, key: str | None, arrays: _Arrays) -> Any:
    """JSON for the value. Arrays go to `arrays`: under the path of their field, or packed if that is None."""
    kind: Any = type(value)
    if kind in TAGS:
        parts = {
            item.name: _flatten(part, None if key is None else f"{key}.{item.name}", arrays)
            for item, _ in _fields(kind)
            if (part := getattr(value, item.name)) is not None or item.default is not None
        }
        return {"type": TAGS[kind], **parts}
    if isinstance(value, np.ndarray):
        return arrays.put(value, key)
    if isinstance(value, tuple):
        return [_flatten(item, None, arrays) for item in value]
    if isinstance(value, dict):
        return {name: _flatten(item, None, arrays) for name, item in value.items()}
    return value.item() if isinstance(value, np.generic) else value


@cache
def _fields(kind: Any) -> list[tuple[Field[Any], Any]]:
    hints = get_type_hints(kind)
    return [(item, hints[item.name]) for item in fields(kind)]


def read_archive(path: str | Path, kind: type[Stored], sizes: dict[str, int] | None = None) -> Stored:
    """`sizes` holds the model-wide array sizes: those given are enforced, and those found are added."""
    noun = TAGS[kind]
    with Path(path).open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                # What immuno writes is not compressed. Only a small file that unpacks to a huge one is a
                # danger.
                unpacked = sum(member.file_size for member in archive.infolist())
                if unpacked > max(limits.MODEL_BYTES, os.fstat(stream.fileno()).st_size):
                    raise ImmunoError(
                        f"{path} unpacks to more than the limit of {limits.MODEL_BYTES >> 20} MiB"
                    )
                # Only a member that is read whole has its checksum tested.
                arrays = {
                    name.removesuffix(".npy"): np.lib.format.read_array(
                        io.BytesIO(archive.read(name)), allow_pickle=False
                    )
                    for name in archive.namelist()
                }
            metadata = json.loads(arrays.pop("metadata").item())
            if (found := metadata.pop("format_version")) > FORMAT_VERSION:
                raise ImmunoError(
                    f"{path} has format version {found}, and this immuno reads {FORMAT_VERSION}; "
                    "upgrade immuno"
                )
            if found != FORMAT_VERSION and found not in _UPGRADES:
                raise ValueError(f"there is no format version {found}")
            for version in range(found, FORMAT_VERSION):
                metadata, arrays = _UPGRADES[version](metadata, arrays)
            return _restore(kind, metadata, arrays, {} if sizes is None else sizes)
        except ImmunoError:
            raise
        # Damaged bytes fail in the zip, npy and JSON readers in more ways than can be listed.
        except Exception as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise ImmunoError(f"{path} is not an immuno {noun} file, or is damaged ({cause})") from None


def _restore(kind: Any, value: Any, arrays: Any, sizes: dict[str, int]) -> Any:
    if kind in TAGS:
        # Sizes in capitals hold within one model, or one entry of a mapping.
        return _restore_fields(kind, value, arrays, {} if TAGS[kind] == "model" and sizes else sizes)
    if kind is Any or (type(value) is kind and kind is not float):
        return value
    origin, options = get_origin(kind), get_args(kind)
    if origin in (UnionType, Union):
        if value is None and type(None) in options:
            return None
        stored_type = value.get("type") if isinstance(value, dict) else None
        return _restore(
            next((o for o in options if TAGS.get(o, "") == stored_type), options[0]), value, arrays, sizes
        )
    if origin is tuple and isinstance(value, list):
        return tuple(_restore(options[0], item, arrays, sizes) for item in value)
    if origin is dict:
        return {key: _restore(options[1], item, arrays, {}) for key, item in value.items()}
    if isinstance(kind, EnumType):
        return kind(value)
    if type(value) is not kind and not (kind is float and type(value) is int):
        raise ValueError(f"{str(value)[:40]} is of the wrong type")
    if kind is float and not math.isfinite(value):
        raise ValueError("a number is not finite")
    return value


def _restore_fields(kind: type, value: Any, arrays: Any, sizes: dict[str, int]) -> Any:
    if value["type"] != TAGS[kind]:
        raise ValueError(f"it holds a {value['type']}")
    if unknown := set(value) - {"type", *(item.name for item, _ in _fields(kind))}:
        raise ValueError(f"it holds {listing(sorted(unknown))}, which only a newer immuno can know")
    parts, own_sizes = {}, dict[str, int]()
    for item, hint in _fields(kind):
        # A part that has a default is optional, so a file from before it was added still opens.
        if item.name not in value and (item.default, item.default_factory) != (MISSING, MISSING):
            continue
        if "sizes" not in item.metadata:
            parts[item.name] = _restore(hint, value[item.name], arrays, sizes)
            continue
        key, wanted = value[item.name], item.metadata["sizes"]
        array = parts[item.name] = _array(key, arrays)
        if array.dtype.kind != item.metadata["kind"] or array.ndim != len(wanted):
            raise ValueError(f"{key} is of the wrong type")
        for name, size in zip(wanted, array.shape, strict=True):
            if (sizes if name.isupper() else own_sizes).setdefault(name, size) != size:
                raise ValueError(f"{key} has the wrong shape")
        if item.metadata["finite"] and not np.isfinite(array).all():
            raise ValueError(f"{key} is not finite")
    return kind(**parts)
