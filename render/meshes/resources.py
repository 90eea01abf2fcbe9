"""What a reader gathers beside the polygons: the files that a model refers to, and its unit."""

import io
from pathlib import Path

import numpy as np

from posecore.errors import PosewrightError
from posecore.io.photographs import read_rgb
from render.meshes.mesh import NO_TEXTURE

MAX_TEXTURE_SIDE = 4096
"""Larger textures are reduced to this, which is twice the largest image."""


class Resources:
    def __init__(self, model: Path) -> None:
        self.model = model
        self.textures: list[np.ndarray] = []
        self.missing: list[str] = []
        self.unit_mm: float | None = None
        self._loaded: dict[str, int] = {}

    def find(self, name: str) -> Path | None:
        """Exporters write backslashes, their own absolute paths and any letter case."""
        parts = [part for part in name.strip('"').replace("\\", "/").split("/") if part]
        if not parts:
            return None
        if name.startswith("/") and Path(name).is_file():
            return Path(name)
        for steps in [*(parts[skip:] for skip in range(len(parts))), ["textures", parts[-1]]]:
            path = self.model.parent
            for step in steps:
                if path.is_dir() and not (path / step).exists():
                    step = next((e.name for e in sorted(path.iterdir()) if e.name.lower() == step.lower()), step)
                path = path / step
            if path.is_file():
                return path
        return None

    def note_missing(self, name: str) -> None:
        if name not in self.missing:
            self.missing.append(name)

    def texture(self, name: str, data: bytes | None = None) -> int:
        """The index of a texture, read from `data` or from the file of that name; NO_TEXTURE if it is missing."""
        if name not in self._loaded:
            self._loaded[name] = NO_TEXTURE
            source = self.find(name) if data is None else io.BytesIO(data)
            if source is None:
                self.note_missing(name)
                return NO_TEXTURE
            try:
                self.textures.append(np.asarray(read_rgb(source, MAX_TEXTURE_SIDE, upright=False)))
                self._loaded[name] = len(self.textures) - 1
            except PosewrightError:
                self.note_missing(f"{name} (not a readable image)")
        return self._loaded[name]
