"""Our numbers beside published or exact ones."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bayesrun.report.page import HtmlTable

if TYPE_CHECKING:
    from bayesrun.checks.derive import ModelDraws

ERRORS = 4  # Monte Carlo errors by which an estimate may miss
_ROUNDING = 5e-6  # exact values are given to five decimals


@dataclass(frozen=True)
class Check:
    """One number, and how far it may be from the expected one."""

    quantity: str
    method: str
    ours: float
    expected: float
    tolerance: float

    @property
    def is_off(self) -> bool:
        return not abs(self.ours - self.expected) <= self.tolerance

    def __str__(self) -> str:
        return (
            f"{self.quantity} by {self.method} is {self.ours:.5g}, and should be "
            f"{self.expected:.5g} ± {self.tolerance:.2g}."
        )


def moment_checks(
    draws: ModelDraws, method: str, expression: str, mean: float, sd: float
) -> list[Check]:
    """The mean and the sd of a BUGS expression, each within its Monte Carlo error."""
    more = draws.derive(checked=expression, checked_square=f"(({expression}) - ({mean}))^2")
    value, square = (more.summary(f"^{name}$").iloc[0] for name in ("checked", "checked_square"))
    count = draws.chains * draws.draws
    # Draws that miss a rare event or a long tail understate their own error.
    mean_error = max(value["mcse"], sd / math.sqrt(count))
    variance_error = square["mcse"] * max(1, sd**2 / (square["mean"] or math.inf))
    if more.layouts["checked"].discrete:
        variance_error = max(variance_error, 1 / count)
    sd_error = variance_error / max(sd + value["sd"], math.sqrt(ERRORS * variance_error), _ROUNDING)
    return [
        Check(
            f"mean of {expression}", method, value["mean"], mean, ERRORS * mean_error + _ROUNDING
        ),
        Check(f"sd of {expression}", method, value["sd"], sd, ERRORS * sd_error + _ROUNDING),
    ]


def check_table(checks: list[Check]) -> HtmlTable:
    """A row per quantity, with two columns for each method."""
    methods = list(dict.fromkeys(check.method for check in checks))
    header = ["", "expected", *(text for method in methods for text in (method, "may miss by"))]
    rows: dict[str, list[str]] = {}
    flagged = set()
    for check in checks:
        blank = [check.quantity, f"{check.expected:.7g}", *[""] * (2 * len(methods))]
        row, column = rows.setdefault(check.quantity, blank), 2 + 2 * methods.index(check.method)
        mark = " ✗" if check.is_off else " ✓"
        row[column : column + 2] = _text(check) + mark, f"{check.tolerance:.2g}"
        if check.is_off:
            flagged.add((1 + list(rows).index(check.quantity), column))
    return HtmlTable([header, *rows.values()], frozenset(flagged))


def _text(check: Check) -> str:
    """With one digit more than the tolerance needs."""
    if not 1e-8 < check.tolerance < math.inf:
        return f"{check.ours:.6g}"
    return f"{check.ours:.{max(1 - math.floor(math.log10(check.tolerance)), 0)}f}"
