"""From what a study read and trained to every figure of its report."""

from hepmva.study.judging.judge import judge
from hepmva.study.judging.results import Answer, Finding, Results, Section

__all__ = ["Answer", "Finding", "Results", "Section", "judge"]
