"""The vectorised statistics equal ArviZ's."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from bayesrun.results.draws import Draws


def autoregressive(noise, rho):
    return lfilter([1], [1, -rho], noise, axis=1)


def offsets(noise):
    return np.arange(len(noise))[:, None, None]


KINDS = {
    "independent": lambda e: e,
    "slow": lambda e: autoregressive(e, 0.95),
    "antithetic": lambda e: autoregressive(e, -0.9),
    "random walk": lambda e: e.cumsum(axis=1),
    "heavy tails": lambda e: e / e[:, ::-1] ** 2,
    "ties": lambda e: np.round(autoregressive(e, 0.5)),
    "rejections": lambda e: e.repeat(3, axis=1)[:, : e.shape[1]],
    "binary": lambda e: (autoregressive(e, 0.7) > 0.3) * 1.0,
    "rare": lambda e: (e > 2.2) * 1.0,
    "apart": lambda e: e + 10 * offsets(e),
    "unequal spread": lambda e: e * (1 + offsets(e)),
    "one chain frozen": lambda e: np.where(offsets(e) == 1, 0.25, e),
    "far from zero": lambda e: 1e6 + e,
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning:arviz_stats")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [(4, 1000), (3, 333), (2, 21), (1, 501), (4, 4), (2, 9), (2, 12)])
def test_summary_equals_arviz(kind, size):
    values = KINDS[kind](np.random.default_rng(1).normal(size=(*size, 18)))
    ours = Draws.from_arrays({"x": values}).summary_columns()
    x = np.moveaxis(values, 2, 0)
    theirs = {
        "mean": x.mean(axis=(1, 2)),
        "sd": x.std(axis=(1, 2), ddof=1),
        "mcse": array_stats.mcse(x, method="mean"),
        "ess_bulk": array_stats.ess(x, method="bulk"),
        "ess_tail": array_stats.ess(x, method="tail", prob=(0.05, 0.95)),
    }
    if size[0] > 1:
        theirs["rhat"] = array_stats.rhat(x)
    moving = theirs["sd"] > 0
    for column, expected in theirs.items():
        np.testing.assert_allclose(
            ours[column][moving], expected[moving], 1e-7, 1e-12, err_msg=column
        )
    lower, upper = array_stats.hdi(x, 0.95, axis=(1, 2)).T
    np.testing.assert_array_equal(ours["upper"] - ours["lower"], upper - lower)
    if kind not in ("ties", "binary", "rare"):
        np.testing.assert_array_equal(ours["lower"], lower)


def test_one_chain_is_judged_by_its_halves():
    noise = np.random.default_rng(2).normal(size=(1, 2000))
    table = Draws.from_arrays({"good": noise, "bad": noise + np.linspace(0, 3, 2000)}).summary()
    assert table.rhat["good"] < 1.01 < 1.2 < table.rhat["bad"]


def test_chains_frozen_apart_have_infinite_rhat():
    frozen = np.array([[0.1], [0.7], [0.3]]).repeat(100, axis=1)
    assert Draws.from_arrays({"x": frozen}).summary().rhat["x"] == np.inf
