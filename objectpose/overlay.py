"""The mesh and its axes, drawn over a photograph without OpenGL."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter

from objectpose.pose import Pose
from posecore.geometry.rotations import unit
from render.models.object_model import in_front

SHORTEST_SIDE, LONGEST_SIDE = 448, 1600
SMOOTHING, OPACITY = 2, 0.55
TINT, OUTLINE = np.array([90, 230, 255]), (0, 255, 200)
AXES = {"x": (255, 60, 60), "y": (60, 230, 60), "z": (70, 110, 255)}


def overlay(photograph: Image.Image, poses: Sequence[Pose]) -> Image.Image:
    zoom = np.clip(max(photograph.size), SHORTEST_SIDE, LONGEST_SIDE) / max(photograph.size)
    size = max(1, round(photograph.width * zoom)), max(1, round(photograph.height * zoom))
    picture = photograph.resize(size, Image.Resampling.BILINEAR, reducing_gap=1.5)
    for pose in sorted(poses, key=lambda each: -each.hypothesis.pose.distance):
        _draw(picture, pose, zoom)
    return picture


def _draw(picture: Image.Image, pose: Pose, zoom: float) -> None:
    sketch, placed, size = pose.hypothesis.model.sketch, pose.hypothesis.pose.apply, picture.size
    vertices = in_front(placed(sketch.vertices))
    axes = in_front(placed(np.vstack([np.zeros(3), 1.2 * np.eye(3)])))
    pixels = (pose.camera.project(np.vstack([axes, vertices])) + 0.5) * zoom
    low = np.clip(pixels.min(0) - 20, 0, np.array(size) - 1).astype(int)
    extent = np.clip(pixels.max(0) + 20, low + 1, size).astype(int) - low
    pixels = (pixels - low) * SMOOTHING - 0.5

    corners = vertices[sketch.faces]
    normals, middles = unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])), corners.mean(1)
    colours = (TINT * (0.2 + 0.8 * np.abs((normals * unit(middles)).sum(1, keepdims=True)))).astype(int)
    order = np.argsort(-np.linalg.norm(middles, axis=1))
    layer = Image.new("RGBA", tuple((SMOOTHING * extent).tolist()))
    draw, triangles = ImageDraw.Draw(layer), pixels[len(axes) :][sketch.faces[order]].reshape(-1, 6)
    for triangle, colour in zip(triangles.tolist(), colours[order].tolist(), strict=True):
        draw.polygon(triangle, (*colour, int(255 * OPACITY)))
    shape = layer.getchannel("A").point(lambda value: 255 * (value > 0))
    grown = shape.filter(ImageFilter.BoxBlur(SMOOTHING)).point(lambda value: 255 * (value > 0))
    layer.paste((*OUTLINE, 255), mask=ImageChops.subtract(grown, shape))

    width, origin = SMOOTHING * max(2, max(size) // 400), pixels[0].tolist()
    for index in np.argsort(-axes[1:, 2]):
        name, end = list(AXES)[index], pixels[1 + index].tolist()
        draw.line([*origin, *end], AXES[name], width)
        draw.text(end, name, AXES[name], anchor="mm", stroke_width=SMOOTHING, stroke_fill="black", font_size=7 * width)
    layer = layer.reduce(SMOOTHING)
    picture.paste(layer, tuple(low.tolist()), layer)
    left, top, box_width, box_height = (zoom * value for value in pose.box)
    ImageDraw.Draw(picture).rectangle((left, top, left + box_width, top + box_height), outline="white")
