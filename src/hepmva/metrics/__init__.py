"""Figures of merit for weighted events.

Everywhere, a negative weight subtracts and a zero weight is an absent event. Only yields and
significances depend on the overall scale of the weights.
"""

from hepmva.metrics.calibration import CalibrationCurve, calibration_curve
from hepmva.metrics.classification import (
    confusion_matrix,
    histogram_separation,
    log_loss,
    separation,
)
from hepmva.metrics.kolmogorov import KSResult, ks_test
from hepmva.metrics.paired import Difference, paired_test
from hepmva.metrics.regression import (
    Resolution,
    fractional_resolution,
    relative_rmse,
    resolution,
    rmse,
)
from hepmva.metrics.roc import Estimate, RocCurve, efficiency_at, roc_auc, roc_auc_error, roc_curve
from hepmva.metrics.significance import (
    SIGNIFICANCES,
    Cut,
    ams,
    asimov_z,
    best_cut,
    s_over_sqrt_b,
    s_over_sqrt_s_plus_b,
    scan_cuts,
)
from hepmva.metrics.weighted import (
    effective_size,
    weighted_correlation,
    weighted_mean,
    weighted_quantile,
    weighted_std,
)

__all__ = [
    "SIGNIFICANCES",
    "CalibrationCurve",
    "Cut",
    "Difference",
    "Estimate",
    "KSResult",
    "Resolution",
    "RocCurve",
    "ams",
    "asimov_z",
    "best_cut",
    "calibration_curve",
    "confusion_matrix",
    "effective_size",
    "efficiency_at",
    "fractional_resolution",
    "histogram_separation",
    "ks_test",
    "log_loss",
    "paired_test",
    "relative_rmse",
    "resolution",
    "rmse",
    "roc_auc",
    "roc_auc_error",
    "roc_curve",
    "s_over_sqrt_b",
    "s_over_sqrt_s_plus_b",
    "scan_cuts",
    "separation",
    "weighted_correlation",
    "weighted_mean",
    "weighted_quantile",
    "weighted_std",
]
