"""Stores nested tensors and plain values as one safetensors file. Nothing is pickled."""

import dataclasses
import json
import os
import posixpath
import zlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from mce.errors import DamagedError, InputError, first_line
from mce.storage import Folder

FORMAT = 1
# What torch's `state_dict` methods give and take.
State = dict[str, Any]


def pack(state: Mapping[str, object]) -> bytes:
    tensors: dict[str, Tensor] = {}

    def encode(value: object) -> object:
        if isinstance(value, Tensor):
            name = str(len(tensors))
            tensors[name] = value.detach().cpu().clone(memory_format=torch.contiguous_format)
            return {"tensor": name}
        if isinstance(value, dict):
            kind = "counter" if isinstance(value, Counter) else "dict"
            return {kind: [[key, encode(item)] for key, item in value.items()]}
        if isinstance(value, tuple):
            return {"tuple": [encode(item) for item in value]}
        if isinstance(value, list):
            return [encode(item) for item in value]
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        raise InputError(
            f"Cannot checkpoint a {type(value).__name__}. The state of models, optimisers and "
            "schedulers must be tensors, numbers, strings, lists and dicts."
        )

    tree = json.dumps(encode(dict(state)))
    metadata = {"mce_format": str(FORMAT), "mce_crc32": _checksum(tree, tensors), "tree": tree}
    return safetensors.torch.save(tensors, metadata=metadata)


def _checksum(tree: str, tensors: Mapping[str, Tensor]) -> str:
    crc = zlib.crc32(tree.encode())
    for name, tensor in sorted(tensors.items()):
        crc = zlib.crc32(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode(), crc)
        if tensor.numel():
            crc = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, crc)
    return f"{crc:08x}"


def unpack(data: bytes, name: str) -> State:
    """Read the state in `data`, and verify its checksum if it has one. `name` is for messages."""
    broken = f"{name} is damaged or was not written by mce. Move it away or give another path."
    try:
        tensors = safetensors.torch.load(data)
        metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
        version, tree = int(metadata["mce_format"]), json.loads(metadata["tree"])
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise DamagedError(broken) from error
    if version > FORMAT:
        raise InputError(f"{name} has format {version}, newer than this mce reads. Upgrade mce.")
    if "mce_crc32" in metadata and metadata["mce_crc32"] != _checksum(metadata["tree"], tensors):
        raise DamagedError(broken)

    def decode(value: object) -> object:
        if isinstance(value, list):
            return [decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        if kind == "tensor":
            return tensors[content]
        if kind == "tuple":
            return tuple(decode(item) for item in content)
        items = {key: decode(item) for key, item in content}
        return Counter(items) if kind == "counter" else items

    return {key: decode(item) for key, item in tree["dict"]}


def write_file(location: str | os.PathLike[str], content: bytes) -> None:
    """Write a file at a local path or a URI."""
    folder, name = _folder_and_name(location)
    try:
        folder.write(name, content)
    except OSError as error:
        raise InputError(
            f"Cannot write {folder / name}: {first_line(error)}. Give a file's path, in a folder "
            "or a bucket that you may write to."
        ) from error


def read_file(location: str | os.PathLike[str]) -> bytes:
    folder, name = _folder_and_name(location)
    try:
        content = folder.read(name)
    except OSError as error:
        raise InputError(
            f"Cannot read {folder / name}: {first_line(error)}. Give a file that `save` wrote."
        ) from error
    if content is None:
        raise InputError(f"There is no file {folder / name}. Give a path that `save` wrote.")
    return content


def _folder_and_name(location: str | os.PathLike[str]) -> tuple[Folder, str]:
    file = Folder.open(location)
    parent, name = posixpath.split(file.path)
    if not parent:
        raise InputError(f"{file} is a bucket. Give a file in it, such as model.safetensors.")
    return dataclasses.replace(file, path=parent), name


def with_layer_versions(saved: State, module: nn.Module) -> State:
    """Add the layer versions that torch keeps beside a state dict, which MNASNet needs."""
    state = module.state_dict()
    state.clear()
    state.update(saved)
    return state
