"""Dataclasses of arrays as .npz files without pickles, checked throughout when they are read."""

import json
import math
import zipfile
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

import numpy as np

from immuno_cli import limits
from immuno_cli.errors import ImmunoError
from immuno_cli.files.atomic import replacing

Stored = TypeVar("Stored")
_NPY_HEADER_BYTES = 256


def write_archive(path: str | Path, content: object, version: int) -> None:
    arrays: dict[str, Any] = {}
    metadata = {"format_version": version, **_flatten(content, "", arrays)}
    arrays["metadata"] = np.array(json.dumps(metadata))
    if sum(array.nbytes + _NPY_HEADER_BYTES for array in arrays.values()) > limits.MODEL_BYTES:
        raise ImmunoError(
            f"{path} would pass the limit of {limits.MODEL_BYTES >> 20} MiB; lower --max-detectors"
        )
    with replacing(path) as stream:
        np.savez(stream, **arrays)


def _flatten(value: Any, key: str, arrays: dict[str, Any]) -> Any:
    """JSON for the value. Arrays go to `arrays`, under the path of their field."""
    if is_dataclass(value):
        parts = {
            item.name: _flatten(getattr(value, item.name), f"{key}.{item.name}", arrays)
            for item in fields(value)
        }
        return {"type": type(value).__name__, **parts}
    if isinstance(value, np.ndarray):
        arrays[key[1:]] = value
        return key[1:]
    if isinstance(value, tuple):
        return [_flatten(item, key, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def read_archive(
    path: str | Path, kind: type[Stored], version: int, sizes: dict[str, int] | None = None
) -> Stored:
    """`sizes` holds the model-wide array sizes: those given are enforced, and those found are added."""
    noun = kind.__name__.lower()
    with Path(path).open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                if sum(member.file_size for member in archive.infolist()) > limits.MODEL_BYTES:
                    raise ImmunoError(
                        f"{path} unpacks to more than the limit of {limits.MODEL_BYTES >> 20} MiB"
                    )
                if damaged := archive.testzip():
                    raise ValueError(f"wrong checksum in {damaged}")
            stream.seek(0)
            with np.load(stream, allow_pickle=False) as arrays:
                metadata = json.loads(arrays["metadata"].item())
                if (found := metadata["format_version"]) > version:
                    raise ImmunoError(
                        f"{path} has format version {found}, and this immuno reads {version}; upgrade immuno"
                    )
                if found != version:
                    raise ValueError(f"there is no format version {found}")
                return _restore(kind, metadata, arrays, {} if sizes is None else sizes)
        except ImmunoError:
            raise
        # Damaged bytes fail in the zip, npy and JSON readers in more ways than can be listed.
        except Exception as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise ImmunoError(f"{path} is not an immuno {noun} file, or is damaged ({cause})") from None


def _restore(kind: Any, value: Any, arrays: Any, sizes: dict[str, int]) -> Any:
    origin, options = get_origin(kind), get_args(kind)
    if origin is UnionType:
        if value is None and type(None) in options:
            return None
        stored_type = value.get("type") if isinstance(value, dict) else None
        return _restore(
            next((o for o in options if o.__name__ == stored_type), options[0]), value, arrays, sizes
        )
    if origin is tuple and isinstance(value, list):
        return tuple(_restore(options[0], item, arrays, sizes) for item in value)
    if origin is dict:
        return {key: _restore(options[1], item, arrays, sizes) for key, item in value.items()}
    if is_dataclass(kind) and isinstance(kind, type):
        return _restore_fields(kind, value, arrays, sizes)
    if type(value) is not kind and not (kind is float and type(value) is int):
        raise ValueError(f"{str(value)[:40]} is of the wrong type")
    if kind is float and not math.isfinite(value):
        raise ValueError("a number is not finite")
    return value


def _restore_fields(kind: type, value: Any, arrays: Any, sizes: dict[str, int]) -> Any:
    if value["type"] != kind.__name__:
        raise ValueError(f"it holds a {value['type']}")
    parts, own_sizes = {}, dict[str, int]()
    for item in fields(kind):
        if "sizes" not in item.metadata:
            parts[item.name] = _restore(item.type, value[item.name], arrays, sizes)
            continue
        key, wanted = value[item.name], item.metadata["sizes"]
        array = parts[item.name] = arrays[key]
        if array.dtype.kind != item.metadata["kind"] or array.ndim != len(wanted):
            raise ValueError(f"{key} is of the wrong type")
        for name, size in zip(wanted, array.shape, strict=True):
            if (sizes if name.isupper() else own_sizes).setdefault(name, size) != size:
                raise ValueError(f"{key} has the wrong shape")
        if item.metadata["finite"] and not np.isfinite(array).all():
            raise ValueError(f"{key} is not finite")
    return kind(**parts)
