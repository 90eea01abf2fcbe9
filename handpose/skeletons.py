"""Which joints each source of data labels, and in what order."""

from dataclasses import dataclass
from itertools import pairwise

DIGITS = ("thumb", "index", "middle", "ring", "little")


@dataclass(frozen=True)
class Skeleton:
    names: tuple[str, ...]
    digits: tuple[tuple[int, ...], ...]
    """For each digit from the thumb on, the joints from the palm to the tip."""
    wrist: tuple[int, ...]
    """The joints whose mean is nearest to the arm."""
    knuckle: int
    """A joint that lies straight on from the arm, in the middle of the hand or beyond."""
    left: bool = False

    @property
    def bones(self) -> list[tuple[int, int, int]]:
        """Digit, first joint and second joint."""
        return [(digit, *pair) for digit, chain in enumerate(self.digits) for pair in pairwise(chain)]


def _chains(root: str, digits: tuple[str, ...], parts: tuple[str, ...], left: bool = False) -> Skeleton:
    names = (root, *(f"{digit}_{part}" for digit in digits for part in parts))
    chains = tuple((0, *(names.index(f"{digit}_{part}") for part in parts)) for digit in DIGITS)
    return Skeleton(names, chains, (0,), chains[2][1], left)


_FOUR = ("base", "first", "second", "tip")
SKELETONS = {
    "rendered": _chains("wrist", DIGITS, _FOUR),
    "msra": _chains("wrist", (*DIGITS[1:], DIGITS[0]), _FOUR),
    "icvl": _chains("palm", DIGITS, ("base", "middle", "tip"), left=True),
    "nyu": Skeleton(
        (
            *(f"{digit}_{part}" for digit in DIGITS[:0:-1] for part in ("tip", "middle")),
            *("thumb_tip", "thumb_middle", "thumb_base", "wrist_1", "wrist_2", "palm"),
        ),
        ((13, 10, 9, 8), (12, 13, 7, 6), (13, 5, 4), (13, 3, 2), (11, 13, 1, 0)),
        (11, 12),
        13,
    ),
}
