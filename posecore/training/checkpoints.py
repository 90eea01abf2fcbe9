"""Weights and training state as safetensors files, written atomically."""

import json
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from torch import Tensor, nn

from posecore.io.files import Json, damaged, replacing


def save_tensors(path: Path, tensors: Mapping[str, Tensor], facts: Json | None = None) -> None:
    # Copies, because the format refuses tensors that share memory, as tied weights do.
    plain = {name: values.detach().to("cpu", copy=True).contiguous() for name, values in tensors.items()}
    with replacing(path) as file:
        file.write(safetensors.torch.save(plain, {"facts": json.dumps(facts or {})}))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], Json]:
    content = path.read_bytes()  # The library opens only paths that are valid UTF-8.
    try:
        tensors = safetensors.torch.load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        return tensors, json.loads(header["__metadata__"]["facts"])
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise damaged(path, error) from error


def load_weights(module: nn.Module, path: Path) -> None:
    try:
        module.load_state_dict(load_tensors(path)[0])
    except RuntimeError as error:
        raise damaged(path, "its tensors do not fit the run's settings") from error
