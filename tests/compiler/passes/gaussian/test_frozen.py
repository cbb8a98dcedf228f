"""A frozen factor keeps the density, and whitens well at spreads other than the fitted ones."""

import numpy as np
import pytest

from bayesrun.compiler.numeric.completion import Completion
from bayesrun.compiler.numeric.evaluate import log_density
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.gaussian.cholesky import minimum_degree, sparse
from bayesrun.compiler.passes.gaussian.whiten import whiten_gaussians
from bayesrun.compiler.targets import Target
from tests.compiler.passes.gaussian.models import ON_MAPS, disease_map, frozen_map


def is_frozen(model):
    return max(len(table) for name, table in model.data.items() if "directions" in name) > 1


@pytest.mark.parametrize(("size", "expected"), [(100, False), (900, True)])
def test_only_a_costly_factor_is_frozen(size, expected):
    rewrite = whiten_gaussians(disease_map("convolution", size), Context(Target.STAN))
    assert is_frozen(rewrite.model) == expected


def at(white, s, r):
    return {"white": white, "s": np.full((len(white), 1), s), "r": np.full((len(white), 1), r)}


@pytest.mark.parametrize("name", ON_MAPS)
def test_the_last_element_is_minus_the_log_density_of_the_others(name):
    model = frozen_map(name)
    assert is_frozen(model)
    size = model.variables["white"].size
    white = np.random.default_rng(0).normal(size=size) + np.eye(size + 1, size)
    latent = Completion(model, at(white, 0.3, 0.6).get, size + 1, (1,))("latent")
    log_jacobian = np.linalg.slogdet(latent[:-1, :-1] - latent[-1, :-1])[1]
    normal = -(np.square(white[-1]).sum() + size * np.log(2 * np.pi)) / 2
    assert latent[-1, -1] == pytest.approx(log_jacobian - normal)


@pytest.mark.parametrize(
    ("name", "s", "r"),
    [
        ("convolution", 0.7, 0.2),
        ("convolution", 0.9, 0.001),
        ("nested", 0.6, 0.3),
        ("shares", 0.9, 0.99),
        ("one value of noise", 1, 0.01),
    ],
)
def test_the_whitened_effects_are_nearly_standard_normal(name, s, r):
    """Their log density is far less variable, given the standard normal one, than it is itself."""
    model = frozen_map(name)
    white = np.random.default_rng(0).normal(size=(40, model.variables["white"].size))
    squares = np.square(white).sum(1) / 2
    assert np.var(log_density(model, at(white, s, r)) + squares) < 0.15 * white.shape[1] / 2


def test_superlu_gives_the_factor_that_numpy_does():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(60, 31)) * (rng.random((60, 31)) < 0.1)
    matrix = design.T @ design + np.eye(31)
    rows, columns = np.nonzero(matrix[:-1, :-1])
    position, pattern = minimum_degree(sparse(np.ones(len(rows)), rows, columns, (30, 30)), np.inf)
    order = np.argsort(position)
    entries = matrix[order[pattern.row_of], order[pattern.column_of]]
    factor = entries[:, None].copy()
    pattern.eliminate(factor)
    assert pattern.factorised(entries) == pytest.approx(factor[:, 0])
    assert np.isnan(pattern.factorised(np.zeros(len(entries)))).all()
