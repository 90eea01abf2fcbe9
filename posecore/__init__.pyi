from .compute.memory import keep_freed_memory as keep_freed_memory
from .config import TrainingOptions as TrainingOptions
from .data.loader import PoseDataset as PoseDataset
from .data.store import Store as Store
from .errors import PosewrightError as PosewrightError
from .geometry.camera import Camera as Camera
from .geometry.pose import RigidPose as RigidPose
from .io.photographs import read_photograph as read_photograph
