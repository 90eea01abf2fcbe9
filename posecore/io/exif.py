"""The focal length that a photograph's EXIF gives, if the picture is still the camera's whole frame."""

import math
import re
from numbers import Real

from PIL import ExifTags, Image

FILM_DIAGONAL_MM = math.hypot(36, 24)
CAMERA_ASPECTS = (4 / 3, 3 / 2, 16 / 9)
ASPECT_TOLERANCE, SIZE_TOLERANCE, FOCAL_TOLERANCE = 0.025, 0.02, 0.1
_MM_IN_RESOLUTION_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}
_Tag = ExifTags.Base


def _number(value: object) -> float:
    """A tag's positive value, or else zero."""
    return float(value) if isinstance(value, Real) and 0 < float(value) < math.inf else 0.0


def _sign_of_cropping(tags: dict[int, object], xmp: bytes, size: tuple[int, int], focal_px: float) -> str | None:
    for pair in ((_Tag.ExifImageWidth, _Tag.ExifImageHeight), (_Tag.ImageWidth, _Tag.ImageLength)):
        taken = [_number(tags.get(tag)) for tag in pair]
        sides = zip(sorted(taken), sorted(size), strict=True)
        if all(taken) and not all(math.isclose(*side, rel_tol=SIZE_TOLERANCE) for side in sides):
            # A smaller copy and a crop of the same shape leave the same traces.
            return f"it was {taken[0]:.0f}x{taken[1]:.0f} pixels when it was taken"
    if not any(math.isclose(max(size) / min(size), each, rel_tol=ASPECT_TOLERANCE) for each in CAMERA_ASPECTS):
        return "its shape is not that of a camera's frame"
    if re.search(rb"crs:HasCrop(=.|>)True", xmp):
        return "its editor noted a crop"
    unit_mm = _MM_IN_RESOLUTION_UNIT.get(int(_number(tags.get(_Tag.FocalPlaneResolutionUnit, 2))), math.inf)
    on_sensor_px = _number(tags.get(_Tag.FocalLength)) * _number(tags.get(_Tag.FocalPlaneXResolution)) / unit_mm
    if on_sensor_px and not math.isclose(on_sensor_px, focal_px, rel_tol=FOCAL_TOLERANCE):
        return "its size is not that of the sensor"
    return None


def focal_length(exif: Image.Exif, xmp: bytes, size: tuple[int, int]) -> tuple[float | None, str | None]:
    """In pixels, from the 35 mm equivalent; or None, and why the file's own is not used if it has one."""
    tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    focal_px = _number(tags.get(_Tag.FocalLengthIn35mmFilm)) * math.hypot(*size) / FILM_DIAGONAL_MM
    if not focal_px:
        return None, None
    if sign := _sign_of_cropping(tags, xmp, size, focal_px):
        return None, (
            f"The focal length in the EXIF is not used, because this {size[0]}x{size[1]} picture may have been "
            f"cropped: {sign}. Give the camera's own file, or --intrinsics."
        )
    return focal_px, None
