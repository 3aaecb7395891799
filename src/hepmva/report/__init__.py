"""Results to plots and one HTML page. Nothing here computes a figure."""

from hepmva.report.notebook import show
from hepmva.report.page import write_report
from hepmva.report.plots import draw

__all__ = ["draw", "show", "write_report"]
