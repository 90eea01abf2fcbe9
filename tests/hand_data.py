"""Depth frames of rendered hands, and folders in the layouts of the published data sets."""

import numpy as np
from PIL import Image
from scipy.io import savemat

from posecore.geometry.rotations import rotation_about
from posecore.io.depth import INTRINSICS
from posecore.io.files import asset
from render import Mesh, Renderer
from render.hands.articulation import pose_hands
from render.hands.rig import Rig

NYU_FROM_21 = [20, 18, 16, 14, 12, 10, 8, 6, 4, 3, 2, 0, 0, 9]
ICVL_FROM_21 = [9, 1, 3, 4, 5, 6, 8, 9, 10, 12, 13, 14, 16, 17, 18, 20]
MSRA_FROM_21 = [0, *range(5, 21), 1, 2, 3, 4]


def hand_frame(seed, size, intrinsics, distance=550, left=False):
    """Depth in mm, 0 off the hand, and its 21 joints. The palm is roughly towards the camera."""
    random, rig = np.random.default_rng(seed), Rig.load(asset("hand.npz"))
    hands, side = pose_hands(rig, random, 1), np.array([-1 if left else 1, 1, 1])
    turn = rotation_about(random.normal(size=3), 0.3) @ np.diag([1.0, -1, -1])
    move = np.array([*random.uniform(-40, 40, 2), distance]) + (0, 70, 0)
    renderer = Renderer(Mesh(hands.vertices[0] * side, rig.faces), size, intrinsics=intrinsics, exact=True)
    return renderer.render(turn, move, layers="depth")["depth"][0], hands.joints[0] * side @ turn.T + move


def uvd(joints, name):
    fx, fy, cx, cy = INTRINSICS[name]
    return np.column_stack([joints[:, :2] / joints[:, 2:] * (fx, fy) + (cx, cy), joints[:, 2]])


def numbers(values):
    return " ".join(f"{value:.4f}" for value in values.ravel())


def write_nyu(root):
    """Each writer returns the joints of the training and test frames, as the data set orders them."""
    truth = {}
    for split, seeds in (("train", range(6)), ("test", range(6, 9))):
        (root / split).mkdir(parents=True)
        labels, truth[split] = np.ones((3, len(seeds), 36, 3)), []
        for index, seed in enumerate(seeds):
            depth, joints = hand_frame(seed, (640, 480), INTRINSICS["nyu"], 750)
            depth = np.where(depth > 0, depth.round(), 2001).astype(int)
            image = np.stack([0 * depth, depth // 256, depth % 256], -1).astype(np.uint8)
            Image.fromarray(image).save(root / split / f"depth_1_{index + 1:07d}.png")
            labels[0, index, [0, 3, 6, 9, 12, 15, 18, 21, 24, 25, 27, 30, 31, 32]] = uvd(joints[NYU_FROM_21], "nyu")
            truth[split].append(joints[NYU_FROM_21])
        savemat(root / split / "joint_data.mat", {"joint_uvd": labels, "joint_xyz": labels * 0})
    return truth


def write_icvl(root):
    truth = {"train": [], "test": []}
    listed = {
        "Training/labels.txt": [f"201403121135/image_{n:04d}.png" for n in range(5)],
        "Testing/test_seq_1.txt": ["test_seq_1/image_0000.png", "test_seq_1/image_0001.png"],
        "Testing/test_seq_2.txt": ["test_seq_2/image_0000.png"],
    }
    for seed, (listing, names) in enumerate(listed.items()):
        split, lines = "train" if "Training" in listing else "test", []
        for index, name in enumerate(names):
            depth, joints = hand_frame(10 * seed + index, (320, 240), INTRINSICS["icvl"], 380, left=True)
            path = (root / listing).parent / "Depth" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.where(depth > 0, depth.round(), 32001).astype(np.uint16)).save(path)
            lines.append(f"{name} {numbers(uvd(joints[ICVL_FROM_21], 'icvl'))} ")
            truth[split].append(joints[ICVL_FROM_21])
        if split == "train":
            for angle in ("-22-5", "112.5", "90"):
                copy = root / "Training/Depth" / angle / names[0]
                copy.parent.mkdir(parents=True)
                copy.write_bytes(path.read_bytes())
                lines.append(f"{angle}/{lines[0]}")
            lines.append(lines[0].replace("0000", "0099", 1))
        (root / listing).write_bytes("".join(line + "\r\r\n" for line in lines).encode())
    return truth


def msra_bytes(depth):
    rows, columns = np.nonzero(depth)
    left, top, right, bottom = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    header = np.array([*depth.shape[::-1], left, top, right, bottom], "<i4")
    return header.tobytes() + depth[top:bottom, left:right].astype("<f4").tobytes()


def write_msra(root):
    """The test frames are those of fold 3."""
    truth = {"train": [], "test": []}
    for subject in range(9):
        for gesture, count in (("1", 1 + (subject == 3)), ("TIP", subject == 3)):
            if count:
                folder, lines = root / f"P{subject}" / gesture, [str(int(count))]
                folder.mkdir(parents=True)
                for index in range(count):
                    depth, joints = hand_frame(10 * subject + index + len(gesture), (320, 240), INTRINSICS["msra"], 350)
                    (folder / f"{index:06d}_depth.bin").write_bytes(msra_bytes(depth))
                    lines.append(numbers(joints[MSRA_FROM_21] * (1, -1, -1)))
                    truth["test" if subject == 3 else "train"].append(joints[MSRA_FROM_21])
                (folder / "joint.txt").write_text("\n".join(lines) + "\n")
    return truth
