"""Joints drawn over depth."""

from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw

from handpose.points.segmentation import REACH_MM, centre_of
from handpose.skeletons import SKELETONS, Skeleton
from posecore.data.manifest import HandManifest
from posecore.data.store import Store
from posecore.data.writer import PREVIEW
from posecore.drawing.mosaics import mosaic, save_png

if TYPE_CHECKING:
    from handpose.estimator import Hand

DIGIT_COLOURS = ("#ff5a4d", "#ffc21a", "#35d461", "#2fb4ff", "#d277ff")
"""From the thumb to the little finger."""
SIDE, SHEET_TILE = 360, 140


def shaded(depth_mm: np.ndarray, near: float, far: float) -> Image.Image:
    """Near is bright; no reading is black."""
    with np.errstate(invalid="ignore"):
        grey = np.where(depth_mm > 0, 235 - 195 * ((depth_mm - near) / max(far - near, 1)).clip(0, 1), 0)
    return Image.fromarray(grey.astype(np.uint8)).convert("RGB")


def draw_skeleton(picture: Image.Image, joints_px: np.ndarray, skeleton: Skeleton, width: int) -> Image.Image:
    draw = ImageDraw.Draw(picture)
    places = np.nan_to_num(joints_px, nan=-99).clip(-1e4, 1e4).tolist()
    for digit, first, second in skeleton.bones:
        draw.line([*places[first], *places[second]], DIGIT_COLOURS[digit], width)
    if width > 1:
        for digit, chain in enumerate(skeleton.digits):
            for joint in chain:
                draw.circle(places[joint], 1.6 * width, DIGIT_COLOURS[digit] if joint != chain[0] else "white", "black")
    return picture


def overlay(depth_mm: np.ndarray, hand: "Hand", skeleton: Skeleton) -> Image.Image:
    """The whole frame, and beside it the hand enlarged."""
    height, width = depth_mm.shape
    zoom = min(SIDE / height, 4 * SIDE / 3 / width)
    coarse = depth_mm[::4, ::4]
    readings = coarse[(coarse > 0) & np.isfinite(coarse)]
    near = float(np.quantile(readings, 0.005, method="lower")) if len(readings) else 0.0
    whole = shaded(depth_mm, near, near + 1200).resize((max(1, round(width * zoom)), max(1, round(height * zoom))))
    picture = Image.new("RGB", (4 * SIDE // 3 + SIDE, SIDE))
    if hand.joints_mm is None or hand.joints_px is None:
        ImageDraw.Draw(picture).text(
            (picture.width - SIDE / 2, SIDE / 2), "No hand", "white", anchor="mm", font_size=24
        )
    else:
        draw_skeleton(whole, (hand.joints_px + 0.5) * zoom - 0.5, skeleton, 1)
        half = int(np.clip(0.7 * np.ptp(hand.joints_px, axis=0).max(), 12, max(width, height)))
        corner = centre_of(hand.joints_px).astype(int) - half
        z = centre_of(hand.joints_mm)[2]
        close = shaded(depth_mm, z - 80, z + REACH_MM).crop((*corner, *corner + 2 * half))
        close = close.resize((SIDE, SIDE), Image.Resampling.NEAREST)
        draw_skeleton(close, (hand.joints_px + 0.5 - corner) * SIDE / (2 * half) - 0.5, skeleton, 3)
        picture.paste(close, (picture.width - SIDE, 0))
    picture.paste(whole)
    return picture


def hands_contact_sheet(store: Store) -> None:
    """Rows of stored clouds, each with a row of the same samples' scenes under it."""
    split = store.split("train")
    skeleton = SKELETONS[store.manifest_of(HandManifest).settings.skeleton]
    columns = min(8, len(split["centre_mm"]))
    rows = min(3, len(split["centre_mm"]) // columns)
    scale = SHEET_TILE / (2 * REACH_MM)
    clouds, scenes = [], []
    for row in range(rows * columns):
        points, joints = split["points_mm"][row].astype(float), split["joints_mm"][row] - split["centre_mm"][row]
        picture = Image.new("RGB", (SHEET_TILE, SHEET_TILE))
        draw = ImageDraw.Draw(picture)
        for x, y, z in points[np.argsort(-points[:, 2])] * scale + SHEET_TILE / 2:
            draw.rectangle((x - 1, y - 1, x + 1, y + 1), (int(np.clip(330 - 2.4 * z, 50, 255)),) * 3)
        clouds.append(draw_skeleton(picture, joints[:, :2] * scale + SHEET_TILE / 2, skeleton, 1))
        scene = split["scene_mm"][row]
        picture = shaded(scene, 250, 3000).resize(picture.size, Image.Resampling.NEAREST)
        scenes.append(
            draw_skeleton(picture, (split["scene_joints_px"][row] + 0.5) * SHEET_TILE / len(scene) - 0.5, skeleton, 1)
        )
    tiles = np.array([clouds, scenes]).reshape(2, rows, columns, SHEET_TILE, SHEET_TILE, 3).swapaxes(0, 1)
    save_png(mosaic(tiles.reshape(-1, SHEET_TILE, SHEET_TILE, 3), columns), store.folder / PREVIEW)
