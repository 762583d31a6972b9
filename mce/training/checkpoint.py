"""Nested tensors and plain values as one safetensors file. Nothing is pickled."""

import json
from collections import Counter
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from mce.errors import InputError

FORMAT = 1


def pack(state: Any) -> bytes:
    tensors: dict[str, Tensor] = {}

    def encode(value: Any) -> Any:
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

    tree = json.dumps(encode(state))
    return safetensors.torch.save(tensors, metadata={"mce_format": str(FORMAT), "tree": tree})


def unpack(data: bytes, name: str) -> Any:
    """The state in `data`. `name` is for messages."""
    try:
        tensors = safetensors.torch.load(data)
        metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
        version, tree = int(metadata["mce_format"]), json.loads(metadata["tree"])
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise InputError(
            f"{name} is damaged or was not written by mce. Move it away or give another path."
        ) from error
    if version > FORMAT:
        raise InputError(f"{name} has format {version}, newer than this mce reads. Upgrade mce.")

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return [decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        if kind == "tensor":
            return tensors[content]
        if kind == "tuple":
            return tuple(decode(content))
        items = {key: decode(item) for key, item in content}
        return Counter(items) if kind == "counter" else items

    return decode(tree)
