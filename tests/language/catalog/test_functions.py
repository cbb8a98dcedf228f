import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from bayesrun.language.catalog import FUNCTIONS

from .table import CALLS, S, arrays, evaluate, flat

SHAPE_ONLY = ("length", "dim")
OF_WHOLE_DATA = ("car.adj", "car.weights", "car.num", "car.owners", "sd.known", "spline.knot")
BY_DRAW = [(name, case) for name, case in flat(CALLS) if name not in OF_WHOLE_DATA]


@pytest.mark.parametrize(("name", "case"), BY_DRAW, ids=str)
def test_draws_and_rows_broadcast_and_nan_spoils_only_its_own_draw(name, case):
    row, (first, *others) = FUNCTIONS[name], arrays(case)
    assert row.least_args <= len(case) <= (row.most_args or len(case))
    first = np.stack([first, first * np.nan])[:, None]
    with np.errstate(all="ignore"):
        result = row.evaluate(first, *(np.stack([arg] * 3)[None] for arg in others))
    expected = evaluate(name, case)
    for cell in result[0]:
        np.testing.assert_allclose(cell, expected, atol=1e-14)
    assert result.dtype == float
    if row.whole == "always":
        assert (expected == np.round(expected)).all()
    if name not in SHAPE_ONLY and not (name in ("*", "pow") and case[1] == 0):
        assert np.isnan(result[1]).any()


def test_a_singular_matrix_spoils_only_itself():
    stack = np.array([[S, np.ones((3, 3))]])
    for name in "inverse", "logdet":
        good, bad = FUNCTIONS[name].evaluate(stack)[0]
        np.testing.assert_allclose(good, evaluate(name, [S]))
        assert np.isnan(bad).all()


def test_a_scalar_stands_for_a_vector_of_length_one():
    assert evaluate("inprod", [2, 3]) == evaluate("%*%", [2, 3]) == 6
    assert evaluate("inverse", [4]) == 0.25
    assert evaluate("mean", [4]) == evaluate("max", [4]) == 4
    assert evaluate("dim", [np.zeros((4, 5)), 2]) == 5


@pytest.mark.parametrize("name", ["inprod", "%*%"])
def test_a_linear_predictor_needs_little_more_memory_than_its_result(name):
    rng = np.random.default_rng(1)
    x, beta = rng.normal(size=(1, 5000, 20)), rng.normal(size=(100, 1, 20))
    tracemalloc.start()
    result = FUNCTIONS[name].evaluate(x, beta)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * result.nbytes
    np.testing.assert_allclose(result, beta[:, 0] @ x[0].T, atol=1e-12)


def test_importing_leaves_scipy_stats_alone():
    code = "import sys, bayesrun.language.catalog; sys.exit('scipy.stats' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_interpolating_between_vectors_of_different_lengths_is_refused():
    with pytest.raises(ValueError, match="same length"):
        FUNCTIONS["interp.lin"].evaluate(np.ones((1, 1)), np.ones((1, 1, 3)), np.ones((1, 1, 2)))
