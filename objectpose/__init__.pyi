from .hypothesis import Hypothesis as Hypothesis
from .observation import Observation as Observation
from .pose import Pose as Pose
from .refine.refiner import Refiner as Refiner
