from posecore.io.depth import read_depth as read_depth

from .commands.evaluate import evaluate_hand as evaluate_hand
from .commands.predict import predict_hand as predict_hand
from .commands.render import render_hands as render_hands
from .commands.train import train_handpose as train_handpose
from .config import EvaluateHandConfig as EvaluateHandConfig
from .config import PredictHandConfig as PredictHandConfig
from .config import RenderHandsConfig as RenderHandsConfig
from .config import TrainHandConfig as TrainHandConfig
from .estimator import HandEstimator as HandEstimator
