from .camera import Camera as Camera
from .errors import PosewrightError as PosewrightError
from .loader import PoseDataset as PoseDataset
from .store import Store as Store
