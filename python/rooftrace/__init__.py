"""What a PyTorch run waits for, what to fix, and what that would save.

run = rooftrace.open("trace.json.gz")
print(run.summary())
run.kernels().to_pandas()
"""

from ._archives import batch, merge
from ._native import Error, __version__
from ._opening import open
from ._recording import Recorder, record, trace_handler
from ._results import Chart, Prediction, Table, TraceWarning
from ._run import Run
from ._several import devices, diff, plot, summary

__all__ = [
    "Chart",
    "Error",
    "Prediction",
    "Recorder",
    "Run",
    "Table",
    "TraceWarning",
    "__version__",
    "batch",
    "devices",
    "diff",
    "merge",
    "open",
    "plot",
    "record",
    "trace_handler",
    "summary",
]
