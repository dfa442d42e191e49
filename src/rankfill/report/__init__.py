"""The HTML report of a fit, its summary for notebooks, and its plots one by one."""

from rankfill.report.imputed import plot_imputed
from rankfill.report.page import summary_html, write_report
from rankfill.report.plots import (
    plot_before_after,
    plot_calibration,
    plot_errors,
    plot_missingness,
    plot_spectrum,
    plot_traces,
    plot_validation,
)
from rankfill.report.series import plot_series

__all__ = [
    "plot_before_after",
    "plot_calibration",
    "plot_errors",
    "plot_imputed",
    "plot_missingness",
    "plot_series",
    "plot_spectrum",
    "plot_traces",
    "plot_validation",
    "summary_html",
    "write_report",
]
