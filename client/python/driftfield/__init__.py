"""Learns the drift and the diffusion of a stochastic system from noisy tracks.

model = driftfield.fit(frame, time="t", columns=["x", "y"])
print(model)
model([[0.5, 1.0]])
"""

from .analysis_results import EntropyProduction, Landscape, MarkovTest
from .client import Client, fit, fit_each
from .errors import (
    AlreadyExists,
    Cancelled,
    DataLoss,
    DeadlineExceeded,
    DriftfieldWarning,
    Error,
    FailedPrecondition,
    InvalidArgument,
    LimitExceeded,
    NotFound,
    PermissionDenied,
    Unauthenticated,
    Unavailable,
)
from .groups import GroupAnalysis
from .model import Model
from .observations import Snapshots, Track, UnitSnapshots
from .results import (
    Description,
    Evaluation,
    Fan,
    FixedPoint,
    IntervalEstimate,
    ModelInfo,
    PaperOptions,
    Passage,
    Paths,
    Prediction,
    Smoothing,
    SolverSummary,
    Structure,
    Trajectory,
)

__all__ = [
    "AlreadyExists",
    "Cancelled",
    "Client",
    "DataLoss",
    "DeadlineExceeded",
    "Description",
    "DriftfieldWarning",
    "EntropyProduction",
    "Error",
    "Evaluation",
    "FailedPrecondition",
    "Fan",
    "FixedPoint",
    "IntervalEstimate",
    "GroupAnalysis",
    "InvalidArgument",
    "Landscape",
    "LimitExceeded",
    "MarkovTest",
    "Model",
    "ModelInfo",
    "NotFound",
    "PaperOptions",
    "Passage",
    "Paths",
    "PermissionDenied",
    "Prediction",
    "Smoothing",
    "Snapshots",
    "SolverSummary",
    "Structure",
    "Track",
    "Trajectory",
    "Unauthenticated",
    "Unavailable",
    "UnitSnapshots",
    "fit",
    "fit_each",
]
