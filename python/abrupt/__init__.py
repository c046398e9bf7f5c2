"""Make a sudden drop in transformer training happen, find it, and look inside it."""

from abrupt._build import __version__  # first, as it checks PyTorch before anything loads the compiled module

# isort: split
from abrupt import causal, optim, quantization, regression, transport
from abrupt._command import cli
from abrupt._curves import Curve, find_divergence, find_drops, read_logs, report_logs
from abrupt._errors import AbruptWarning, Diverged, Error, InputError
from abrupt._figure import Figure
from abrupt._given import wrap
from abrupt._hugging_face import export_hugging_face, import_hugging_face, load
from abrupt._landscape import calibrate_sgld, curvature, gradient_noise, learning_coefficient
from abrupt._measuring import analyze, evaluate, forecast, report
from abrupt._mechanisms import ablation, attention, circuit, composition, direct_attribution, patching, probes
from abrupt._model import HookName, Model
from abrupt._page import Page
from abrupt._recorder import Recorder
from abrupt._registry import register_analysis, register_callback, register_hook, register_model, register_task
from abrupt._run import Run, Study
from abrupt._tables import read_table
from abrupt._tasks import Batch, Task, TaskInfo
from abrupt._text import tokenize
from abrupt._training import bench, explain, fork, load_config, resume, sweep, train, zoom
from abrupt.quantization import quantize, quantize_matrix
from abrupt.regression import RobustFit, regress, trade_off
from abrupt.transport import BottleneckPlan, LowRankPlan, bottleneck_transport, low_rank_transport

__all__ = [
    "AbruptWarning",
    "Batch",
    "BottleneckPlan",
    "Curve",
    "Diverged",
    "Error",
    "Figure",
    "HookName",
    "InputError",
    "LowRankPlan",
    "Model",
    "Page",
    "Recorder",
    "RobustFit",
    "Run",
    "Study",
    "Task",
    "TaskInfo",
    "__version__",
    "ablation",
    "analyze",
    "attention",
    "bench",
    "bottleneck_transport",
    "calibrate_sgld",
    "causal",
    "circuit",
    "cli",
    "composition",
    "curvature",
    "direct_attribution",
    "evaluate",
    "explain",
    "export_hugging_face",
    "find_divergence",
    "find_drops",
    "forecast",
    "fork",
    "gradient_noise",
    "import_hugging_face",
    "learning_coefficient",
    "load",
    "load_config",
    "low_rank_transport",
    "optim",
    "patching",
    "probes",
    "quantization",
    "quantize",
    "quantize_matrix",
    "read_logs",
    "read_table",
    "register_analysis",
    "register_callback",
    "register_hook",
    "register_model",
    "register_task",
    "regress",
    "regression",
    "report",
    "report_logs",
    "resume",
    "sweep",
    "tokenize",
    "trade_off",
    "train",
    "transport",
    "wrap",
    "zoom",
]
