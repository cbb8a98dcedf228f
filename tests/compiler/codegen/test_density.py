"""Stan's log density is NumPy's plus a constant. Each packed model is compiled once."""

import numpy as np
import pytest

from bayesrun.compiler.codegen.stan import stan_program
from bayesrun.engines import stan
from bayesrun.engines.job import Job
from tests.compiler.codegen import models
from tests.compiler.codegen.checks import assert_same_density, bound, lowered, points, source, stanc

PACKED = pytest.mark.parametrize("packed", [models.regressions, models.arrays, models.limits])


def built(packed, size=9):
    text, data = packed(size)
    return lowered(bound(text, **data))


@PACKED
@pytest.mark.parametrize("size", [9, 18])
def test_the_density_is_numpys(packed, size):
    assert_same_density(built(packed, size))


def test_rare_spellings_have_their_density():
    text, data = models.oddities()
    assert_same_density(lowered(bound(text, **data)))


@PACKED
def test_more_data_change_no_text(packed):
    small, large = (stan_program(built(packed, size)).program for size in (9, 18))
    assert small.source == large.source
    assert any(small.data[name].shape != large.data[name].shape for name in small.data)


@PACKED
def test_stan_moves_from_our_starts_and_cells_come_back(packed):
    """Sampling needs a finite gradient, which a Poisson mean of 0 would spoil."""
    model = built(packed)
    rendered, (starts, _) = stan_program(model), points(model, 1)
    inits = rendered.inits(starts[0])
    again = rendered.read({name: value[None, None] for name, value in inits.items()})
    for name, cells in starts[0].items():
        np.testing.assert_allclose(again[name][0, 0], cells[~np.isnan(cells)])
    chains = stan.StanSampler(Job(rendered.program, [inits], seed=1, warmup=60)).draw(10)
    for name, values in rendered.read(chains.values).items():
        assert (np.ptp(values[0], axis=0) > 0).all(), name


@PACKED
@pytest.mark.parametrize("seed", [1, 2])
def test_statements_may_come_in_any_order(packed, seed):
    text, data = packed(9)
    lines = np.random.default_rng(seed).permutation(text.strip().split("\n"))
    assert stanc(source("\n".join(lines), **data)) == ""


def test_shuffled_recursions_have_the_same_density():
    text, data = models.arrays(9)
    assert_same_density(lowered(bound("\n".join(text.split("\n")[::-1]), **data)))


@PACKED
def test_a_report_is_valid_stan(packed):
    text, data = packed(9)
    written = bound(text, **data)
    program = stan_program(lowered(written), report=written).program
    assert "generated quantities" in program.source
    assert stanc(program.source) == ""
