"""Plausible shapes and poses of a hand, and the skin that follows them."""

from dataclasses import dataclass

import numpy as np

from posecore.geometry.rotations import dot, rotation_about, unit
from render.hands.rig import BONES, FOREARM, JOINTS, PALM, Rig

X, Y, Z = np.eye(3)
HAND_LENGTH_MM = (160.0, 218.0)
# Degrees at the knuckle and the middle joint, as (low, high), for a finger that is straight, half bent, bent at the
# knuckle only, hooked, closed, or anything.
FINGER_MODES = np.array(
    [
        [(-20, 15), (0, 12)],
        [(10, 50), (20, 60)],
        [(45, 88), (0, 30)],
        [(-15, 25), (55, 105)],
        [(60, 90), (80, 108)],
        [(-30, 90), (0, 110)],
    ]
)
MODE_CHANCES = (0.33, 0.17, 0.07, 0.07, 0.21, 0.15)
THUMB_PAD = np.array([-0.72, 0.4, 0.57])
"""Which way the thumb's pad faces at rest."""
THUMB_TRIALS = 40
TOUCHING_MM = 15.0


@dataclass(frozen=True)
class PosedHands:
    joints: np.ndarray
    elbow: np.ndarray
    vertices: np.ndarray


def _finger_angles(random: np.random.Generator, count: int) -> np.ndarray:
    """Radians (count, 4 fingers, 4): sideways towards the thumb, and the bend of each joint."""
    mode = random.choice(len(MODE_CHANCES), (count, 4), p=MODE_CHANCES)
    amount = random.random((count, 4, 2))
    # Neighbours often move together, and so open hands and fists are common.
    together = random.random((count, 4)) < random.choice([0.2, 0.55, 1.0], (count, 1))
    for finger in range(1, 4):
        same = together[:, finger]
        mode[same, finger] = mode[same, finger - 1]
        amount[same, finger] = 0.75 * amount[same, finger - 1] + 0.25 * amount[same, finger]
    low, high = np.moveaxis(FINGER_MODES[mode], -1, 0)
    knuckle, middle = np.moveaxis(low + (high - low) * amount, -1, 0)
    last = (middle * random.uniform(0.4, 0.85, (count, 4)) + random.normal(0, 4, (count, 4))).clip(-5, 85)
    gaps = (random.uniform(-3, 24, (count, 1)) + random.normal(0, 4, (count, 3))).clip(-3, 32)
    sideways = -np.cumsum(np.column_stack([np.zeros(count), gaps]), 1)
    sideways += random.normal(0, 5, (count, 1)) - 0.6 * sideways[:, 1:2] - 0.4 * sideways[:, 2:3]
    # The knuckles lock sideways as they bend, and the fingers then point at the base of the thumb.
    bent = np.clip(knuckle / 80, 0, 1)
    return np.radians(np.stack([sideways * (1 - bent) + bent * (-2, 0, 3, 6), knuckle, middle, last], -1))


def _frames(along: np.ndarray, pad: np.ndarray) -> np.ndarray:
    """Rotations whose columns are a bone's hinge, its direction, and the side that it bends to."""
    along = unit(along)
    hinge = unit(np.cross(along, pad))
    return np.stack([hinge, along, np.cross(hinge, along)], -1)


def _bend(base: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The frames (..., 3 bones, 3, 3) of a digit that starts in frame `base` and bends by `angles` (..., 3)."""
    return base[..., None, :, :] @ rotation_about(X, np.cumsum(angles, -1))


def _chain(root: np.ndarray, frames: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A digit's four joints."""
    steps = np.cumsum(frames[..., 1] * lengths[..., None], -2)
    return root[..., None, :] + np.concatenate([np.zeros_like(steps[..., :1, :]), steps], -2)


def _thumb(random: np.random.Generator, root: np.ndarray, lengths: np.ndarray, fingers: np.ndarray) -> np.ndarray:
    """The frames of the best of many random thumbs: one that passes through no finger, and in half of the hands
    also reaches for one, as in a pinch or a fist."""
    count = len(root)
    low, high = np.radians([(8, -8, -20, -18, -28), (78, 60, 20, 55, 75)])
    fraction = random.random((count, THUMB_TRIALS, 5))
    fraction[..., 3:] **= 1.6
    out, forward, twist, *bends = np.moveaxis(low + (high - low) * fraction, -1, 0)
    along = np.stack([np.sin(out) * np.cos(forward), np.cos(out) * np.cos(forward), np.sin(forward)], -1)
    # The pad turns to face the fingers as the thumb comes in front of the palm.
    pad = THUMB_PAD - (np.sin(forward) * 0.9)[..., None] * Z
    frames = _bend(_frames(along, pad) @ rotation_about(Y, twist), np.stack([np.zeros_like(out), *bends], -1))
    joints = _chain(root[:, None], frames, lengths[:, None])

    def along_bones(chain: np.ndarray) -> np.ndarray:
        return np.concatenate([chain, (chain[..., 1:, :] + chain[..., :-1, :]) / 2], -2)

    own, others = along_bones(joints[:, :, 1:])[:, :, 1:], along_bones(fingers[:, :3]).reshape(count, 1, -1, 3)
    squared = dot(own, own)[..., None] + dot(others, others)[:, :, None] - 2 * own @ others.mT
    inside = (TOUCHING_MM - np.sqrt(squared.min((2, 3)).clip(0))).clip(0)
    over_palm = (own[..., 0] < fingers[:, None, None, 0, 0, 0] + 8) & (own[..., 1] < fingers[:, None, None, 1, 0, 1])
    inside += ((22 - own[..., 2]).clip(0) * over_palm).max(2)

    chosen = fingers[np.arange(count), random.choice(4, count, p=(0.5, 0.3, 0.12, 0.08))]
    closed = chosen[:, 3, 1] < chosen[:, 0, 1] - 10
    target = np.where(closed[:, None], chosen[:, 1:3].mean(1) + 16 * Z, chosen[:, 3])
    reach = np.linalg.norm(joints[:, :, 3] - target[:, None], axis=-1) * (random.random((count, 1)) < 0.42)
    return frames[np.arange(count), (5 * inside + reach).argmin(1)]


def pose_hands(rig: Rig, random: np.random.Generator, count: int) -> PosedHands:
    """Hands of random shapes in random poses, in the rig's frame."""
    mix = random.uniform(-1, 1, (count, len(rig.morphs))).astype(np.float32)
    points = rig.points + np.einsum("nm,mpi->npi", mix, rig.morphs.astype(np.float32))
    rest = points[:, 1:JOINTS].reshape(count, 5, 4, 3)
    length = np.linalg.norm(np.diff(rest[:, 2], axis=1), axis=-1).sum(1) + rest[:, 2, 0, 1]
    size = np.clip(random.normal(187, 13, count), *HAND_LENGTH_MM) / length
    points = points * (size[:, None] * random.uniform((0.9, 1, 0.88), (1.1, 1, 1.12), (count, 3)))[:, None]
    rest, elbow, vertices = points[:, 1:JOINTS].reshape(count, 5, 4, 3), points[:, JOINTS], points[:, JOINTS + 1 :]

    bones = np.diff(rest, axis=2)
    pads = np.array([THUMB_PAD, Z, Z, Z, Z])
    hinges = _frames(bones[:, :, 0], pads)[..., None, :, 0]
    rest_frames = _frames(bones, np.cross(hinges, bones))
    stretch = random.normal(1, 0.04, (count, 5, 3)) * random.normal(1, 0.03, (count, 5, 1))
    lengths = np.linalg.norm(bones, axis=-1) * stretch

    angles = _finger_angles(random, count)
    finger_frames = _bend(rotation_about(-Z, angles[..., 0]), angles[..., 1:])
    fingers = _chain(rest[:, 1:, 0], finger_frames, lengths[:, 1:])
    frames = np.concatenate([_thumb(random, rest[:, 0, 0], lengths[:, 0], fingers)[:, None], finger_frames], 1)
    digits = _chain(rest[:, :, 0], frames, lengths)

    transforms = np.zeros((count, BONES, 3, 4))
    girth = np.broadcast_to(random.uniform(0.92, 1.22, (count, 1, 1)), stretch.shape)
    linear = frames * np.stack([girth, stretch, girth], -1)[..., None, :] @ rest_frames.mT
    moves = digits[:, :, :3] - np.einsum("ndbij,ndbj->ndbi", linear, rest[:, :, :3])
    transforms[:, PALM + 1 :] = np.concatenate([linear, moves[..., None]], -1).reshape(count, -1, 3, 4)
    transforms[:, PALM, :, :3] = np.eye(3)
    # The wrist bends back further and more often than forwards. A thick forearm stands for a sleeve.
    bend, tilt = np.radians(random.normal((18, 0), (31, 13), (count, 2)).clip((-65, -28), (82, 28))).T
    sleeve = np.where(random.random(count) < 0.25, random.uniform(1.1, 1.45, count), 1)
    wrist = rotation_about(X, bend) @ rotation_about(Z, tilt)
    forearm = (wrist * np.column_stack([sleeve, np.ones(count), sleeve])[:, None]) @ _frames(-elbow, Z).mT
    transforms[:, FOREARM, :, :3] = forearm

    blended = (rig.weights @ transforms.reshape(count, BONES, 12).astype(np.float32)).reshape(count, -1, 3, 4)
    skin = np.einsum("nvij,nvj->nvi", blended[..., :3], vertices.astype(np.float32)) + blended[..., 3]
    joints = np.concatenate([points[:, :1], digits.reshape(count, -1, 3)], 1)
    return PosedHands(joints, np.einsum("nij,nj->ni", forearm, elbow), skin)
