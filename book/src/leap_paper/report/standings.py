"""The former name of `across_sets`."""

from leap_paper.report.across_sets import findings, sets

__all__ = ["findings", "sets"]
