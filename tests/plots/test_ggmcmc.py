"""Expected values are from ggmcmc 1.5.1.2 (Xavier Fernández-i-Marín), run in R on these draws."""

import numpy as np
from scipy.signal import lfilter

from bayesrun import plots

NOISE = np.random.RandomState(7).standard_normal((3, 3, 200))  # a stream that NumPy never changes
SLOW = lfilter([1], [1, -0.8], NOISE[0])
SHIFTED = NOISE[1] + SLOW / 2 + np.arange(3)[:, None] / 2
DRAWS = {"a": SLOW, "b": np.stack([SHIFTED, np.exp(NOISE[2])], axis=-1)}


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-8)


def test_frame():
    rows = plots.ggs(DRAWS).iloc[[0, 1, 200, 600, 1799]]
    assert list(rows) == ["Iteration", "Chain", "Parameter", "value"]
    assert list(rows.Iteration) == [1, 2, 1, 1, 200]
    assert list(rows.Chain) == [1, 1, 2, 1, 3]
    assert list(rows.Parameter) == ["a", "a", "a", "b[1]", "b[2]"]
    close(rows.value, [1.6905257038, 0.8864831925, -1.6833968436, 0.8687104067, 1.3566001078])


def test_caterpillar():
    expected = [
        [-3.5322828692, -3.0422201509, -0.2243624294, 2.213905266, 2.600272431],
        [-2.0440033103, -1.7602521515, 0.3538806216, 2.222027975, 2.947725122],
        [0.1339216147, 0.1725930832, 0.9963892537, 4.631060821, 7.409828447],
    ]
    data = plots.ggs_caterpillar(DRAWS).data
    close(data[["low", "Low", "median", "High", "high"]], expected)
    assert list(data.row) == [1, 2, 3]


def test_rhat():
    table = plots.ggs_Rhat(DRAWS, version_rhat="BDA2", plot=False)
    close(table.Rhat, [1.000992269, 1.071640039, 1.004776274])


def test_effective():
    table = plots.ggs_effective(DRAWS, version_effective="spectral", plot=False)
    close(table.Effective, [75.04937365, 95.09210613, 600])


def test_geweke():
    expected = [
        [0.1887266869, -0.6343129063, -0.3448972047],
        [0.4197360695, -1.6430991380, -0.1183317067],
        [-0.6698373576, 0.9394274844, 1.5812783740],
    ]
    table = plots.ggs_geweke(DRAWS, plot=False)
    close(table.pivot(index="Parameter", columns="Chain", values="z"), expected)


def test_crosscorrelation():
    found = plots.ggs_crosscorrelation(DRAWS).data.correlation
    close(found[[1, 2, 5]], [0.54557025461, -0.04422531830, -0.02719858005])


def test_running_mean():
    rows = plots.ggs_running(DRAWS, "a").data.query("Iteration == 50")
    close(rows["mean"], [-0.4710727364, -0.1195053977, -0.6727079618])


def test_autocorrelation_is_that_of_acf_in_r_and_near_that_of_ggmcmc():
    found = plots.ggs_autocorrelation(DRAWS, "a", nLags=3).data.query("Chain == 1").Autocorrelation
    close(found, [1, 0.7705224306, 0.6006518955, 0.4860409994])
    np.testing.assert_allclose(found, [1, 0.7735404162, 0.6038601822, 0.4891984692], atol=0.005)
