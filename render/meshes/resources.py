"""What a reader gathers beside the polygons: the files that a model refers to, its textures, unit and up axis."""

import io
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from posecore.errors import PosewrightError
from posecore.io.photographs import read_rgb
from render.meshes.mesh import NO_TEXTURE, Axis, Wrap

MAX_TEXTURE_SIDE = 4096
"""Larger textures are reduced to this, which is twice the largest image."""
_TEXTURE_FOLDERS = ("textures", "../textures", "materials/textures", "../materials/textures")
"""The last is that of Gazebo's models, such as Google Scanned Objects."""
Wraps = tuple[Wrap, Wrap]
REPEATING = (Wrap.REPEAT, Wrap.REPEAT)


@dataclass(frozen=True)
class Picture:
    """An image that a model uses: the file of this name, unless the model holds its bytes or ought to."""

    name: str
    data: bytes | None = field(default=None, compare=False, repr=False)


class Resources:
    def __init__(self, model: Path) -> None:
        self.model = model
        self.textures: list[np.ndarray] = []
        self.wraps: list[Wraps] = []
        self.missing: list[str] = []
        self.notes: list[str] = []
        """What the user should know of how the file was read. Each continues a sentence that starts with its name."""
        self.unit_mm: float | None = None
        self.up_axis: Axis | None = None
        self.opacities: dict[Hashable, np.ndarray | None] = {}
        """The opacity maps that have been read. Many materials may share one."""
        self._texture_indices: dict[Hashable, int] = {}
        self._colours: dict[Picture, np.ndarray | None] = {}

    def find(self, name: str) -> Path | None:
        """Exporters write backslashes, their own absolute paths and any letter case."""
        parts = [part for part in name.strip('"').replace("\\", "/").split("/") if part]
        if not parts:
            return None
        endings = [parts[skip:] for skip in range(len(parts))]
        elsewhere = [[*folder.split("/"), parts[-1]] for folder in _TEXTURE_FOLDERS]
        try:
            if name.startswith("/") and Path(name).is_file():
                return Path(name)
            return next((path for path in map(self._follow, endings + elsewhere) if path.is_file()), None)
        except OSError:  # A name that is too long, or a folder that may not be read.
            return None

    def _follow(self, steps: list[str]) -> Path:
        path = self.model.parent
        for step in steps:
            if path.is_dir() and not (path / step).exists():
                step = next((e.name for e in sorted(path.iterdir()) if e.name.lower() == step.lower()), step)
            path = path / step
        return path

    def note_missing(self, name: str) -> None:
        if name not in self.missing:
            self.missing.append(name)

    def colours(self, picture: Picture) -> np.ndarray | None:
        """A picture as (height, width, 3) bytes, or None if it is missing."""
        if picture not in self._colours:
            self._colours[picture] = None
            source = self._source(picture)
            if source is None:
                self.note_missing(picture.name)
                return None
            try:
                self._colours[picture] = np.asarray(read_rgb(source, MAX_TEXTURE_SIDE, upright=False))
            except PosewrightError:
                self.note_missing(f"{picture.name} (not a readable image)")
        return self._colours[picture]

    def alpha(self, picture: Picture) -> np.ndarray | None:
        """A picture's alpha as (height, width) bytes, or None if it has none or is missing."""
        colours, source = self.colours(picture), self._source(picture)
        if colours is None or source is None:
            return None
        with Image.open(source) as image:
            if not image.has_transparency_data:
                return None
            return resized(np.asarray(image.convert("RGBA").getchannel("A")), colours.shape[:2])

    def _source(self, picture: Picture) -> Path | io.BytesIO | None:
        if picture.data is None:
            return self.find(picture.name)
        return io.BytesIO(picture.data) if picture.data else None

    def texture(self, picture: Picture, wraps: Wraps = REPEATING) -> int:
        """The index of the opaque texture that shows a picture; NO_TEXTURE if it is missing."""
        return self.made_texture(picture, lambda: self.colours(picture), wraps)

    def made_texture(self, recipe: Hashable, make: Callable[[], np.ndarray | None], wraps: Wraps) -> int:
        """The index of the texture that `make` returns. It is called once for each `recipe`."""
        if (recipe, wraps) not in self._texture_indices:
            pixels = make()
            self._texture_indices[recipe, wraps] = NO_TEXTURE if pixels is None else len(self.textures)
            if pixels is not None:
                self.textures.append(pixels)
                self.wraps.append(wraps)
        return self._texture_indices[recipe, wraps]


def resized(pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Grey or RGB bytes at another height and width."""
    height, width = shape
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR))
