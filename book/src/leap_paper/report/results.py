"""The former name of `scores`."""

from leap_paper.report.scores import by_method

__all__ = ["by_method"]
