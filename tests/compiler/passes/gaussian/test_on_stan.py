"""Stan's sparse Gaussian functions, as written and as C++, against NumPy and exact posteriors."""

import json
import subprocess

import numpy as np
import pytest
from scipy.special import softmax

from bayesrun import Model
from bayesrun.compiler.passes.contract import Context
from bayesrun.compiler.passes.gaussian.cholesky import LOG_INTEGRAL, TRANSPORT
from bayesrun.compiler.passes.gaussian.integrate import integrate_gaussians
from bayesrun.compiler.targets import Target
from bayesrun.engines import toolchain
from bayesrun.engines.job import Program
from bayesrun.engines.stan import compiler
from bayesrun.language.catalog import FUNCTIONS, stan_functions
from bayesrun.language.spec.expressions import walk
from tests.compiler.passes.gaussian.models import DATA, LATENT, NORMAL, N, frozen_map, model_of
from tests.compiler.passes.support import assert_means

BODY = """
data {
  int A, P, T, S, D, n, integrates;
  matrix[P, 4] products;  matrix[T, 2] terms;  vector[n + 2] starts;  vector[S] row_of;
  matrix[D, 3] directions;
}
parameters { vector[A] atoms;  vector[n] white; }
model {
  if (integrates) target += gaussian_log_integral(atoms, products, terms, starts, row_of);
  target += sum(sin(gaussian_transport(white, directions, atoms, products, terms, starts, row_of)));
}
"""
SOURCE = "functions {\n" + "\n".join(stan_functions(BODY)) + "\n}" + BODY


@pytest.mark.parametrize("integrates", [True, False])
@pytest.mark.parametrize("generated", [True, False])
def test_values_and_gradients_are_numpys(generated, integrates, tmp_path):
    if integrates:
        old = model_of(*LATENT["lags by inprod"][:2], NORMAL)
        model = integrate_gaussians(old, Context(Target.STAN)).model
    else:
        model = frozen_map("convolution")
    (last,) = (e for s in model.spec.statements for e in walk(*s.inputs) if is_latent(s, e))
    directions, _, *tables = (model.data.get(getattr(arg, "name", "")) for arg in last.args[1:])
    count, size = int(tables[0][:, :3].max()), len(tables[2]) - 2
    assert (len(directions) == 1) == integrates

    def density(points):
        atoms, white = points[:, None, :count], points[:, None, count:]
        drawn = FUNCTIONS[TRANSPORT].evaluate(white, directions, atoms, *tables)
        integral = FUNCTIONS[LOG_INTEGRAL].evaluate(atoms, *tables) if integrates else 0
        return (integral + np.sin(drawn).sum(2))[:, 0]

    point = np.random.default_rng(0).uniform(0.5, 1, count + size)
    point[0] = 1
    names = "products", "terms", "starts", "row_of", "directions"
    data = {name: t.tolist() for name, t in zip(names, [*tables, directions], strict=True)}
    data |= {"A": count, "P": len(tables[0]), "T": len(tables[1]), "S": len(tables[3]), "n": size}
    data |= {"D": len(directions), "integrates": int(integrates)}
    (tmp_path / "data.json").write_text(json.dumps(data))
    (tmp_path / "points.json").write_text(json.dumps({"params_r": [point.tolist()]}))
    executable = compiler.executable(Program(SOURCE, {}, None, generated=generated))
    words = "log_prob unconstrained_params=points.json data file=data.json output sig_figs=17"
    subprocess.run([executable, *words.split()], cwd=tmp_path, check=True, capture_output=True)
    value, *gradient = np.loadtxt(tmp_path / "output.csv", delimiter=",", comments=("#", "lp__"))
    steps = 1e-6 * np.eye(len(point))
    assert value == pytest.approx(density(point[None])[0])
    slopes = (density(point + steps) - density(point - steps)) / 2e-6
    assert gradient == pytest.approx(slopes, rel=1e-4, abs=1e-4)


def is_latent(statement, expr):
    is_call = getattr(expr, "function", "") == TRANSPORT
    return is_call and statement.target.name == "latent"


def test_the_kernel_takes_both_calls(tmp_path):
    (tmp_path / "work").mkdir()
    program = Program(SOURCE, {}, None, generated=True)
    counts = compiler.translated(program, "model", toolchain.find(), tmp_path / "work")[1]
    assert [n for names, n in counts.items() if "gaussian" in names] >= [2]


def test_crossed_effects_have_their_exact_posterior():
    model = Model.from_jags("""model {
      for (j in 1:4) { a[j] ~ dnorm(mu, pow(s, -2)) }
      for (j in 1:3) { b[j] ~ dnorm(0, pow(s, -2)) }
      for (i in 1:12) { y[i] ~ dnorm(a[g[i]] + b[h[i]], 1) }
      mu ~ dnorm(0, 0.1)
      s ~ dexp(1)
    }""")
    fit = model.fit({name: DATA[name] for name in "ygh"}, backend="stan", seed=1)
    assert fit.rewrites[0].startswith("Integrated out a, b, mu")
    g, h, y = np.eye(4)[DATA["g"] - 1], np.eye(3)[DATA["h"] - 1], DATA["y"]
    s = np.linspace(0.001, 6, 3000)
    covariance = 10 + np.eye(N) + s[:, None, None] ** 2 * (g @ g.T + h @ h.T)
    solved = np.linalg.solve(covariance, y)
    weights = softmax(-s - (np.linalg.slogdet(covariance)[1] + solved @ y) / 2)
    with_b = s[:, None] ** 2 * h[:, 0]
    means = (with_b * solved).sum(1)
    variances = s**2 - s**4 * (np.linalg.solve(covariance, h[:, 0]) @ h[:, 0])
    exact = {
        "s": (fit["s"], weights @ s),
        "mu": (fit["mu"], weights @ (10 * solved.sum(1))),
        "b": (fit["b"][..., 0], weights @ means),
        "b squared": (fit["b"][..., 0] ** 2, weights @ (means**2 + variances)),
    }
    assert_means(fit, exact)
