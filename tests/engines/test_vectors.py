"""The fast vectors of generated programs give the values and gradients that Stan's own give."""

import json
import subprocess

import numpy as np
import pytest

from bayesrun.engines import toolchain
from bayesrun.engines.job import Program
from bayesrun.engines.stan import compiler, patches
from bayesrun.language.catalog import stan_functions

SOURCE = (
    f"functions {{ {chr(10).join(stan_functions('linear_recurrence('))}\n}}"
    + """
data { int N; array[N] int y, n, count, group; vector[N] x; matrix[N, 2] X; }
parameters { real a; real<lower=0> s; vector[2] b; vector[N] u; }
model {
  vector[N] p = inv_logit(u);
  target += dot_product(x, exp(-square(u)) + log(p + 1) - sqrt(s + p) ./ (inv_sqrt(s + p) + 1));
  target += sum(inv(p + s) .* inv_square(p + 2) / s + log1p(p) + log1m(p / 2)) - dot_self(u[group]);
  target += sum(x .* log1p_exp(u) + log_inv_logit(a * u) + 2 * log1m_inv_logit(u[2:N][group]));
  vector[N] kept = u * s - a;
  vector[N] again = a - kept[group] ./ exp(x) + kept[2];
  vector[N] known = square(x);
  vector[N] in_loop = again + known;
  for (i in 1:N) target += in_loop[i] * x[i];
  again[2:N] ~ normal(kept[1:(N - 1)], known[2:N]);
  kept ~ normal(0, 3);
  u ~ std_normal();
  x ~ normal(linear_recurrence(p + x, p * a / 4, b[1]), s);
  u ~ normal(a, s);
  x ~ normal(X * b + b[group], s + p);
  x ~ normal_id_glm(X, a, b, s);
  y ~ bernoulli_logit(u);
  y ~ bernoulli_logit(a);
  y ~ binomial_logit(n, u - a);
  y ~ binomial_logit(n, a);
  y ~ bernoulli_logit_glm(X, u + a, b);
  y ~ binomial_logit_glm(n, X, a, b);
  count ~ poisson_log(p + a);
  count ~ poisson_log_glm(X, a, b);
  u + x ~ student_t(3, b[group] * s, s);
}
"""
)
N = 7
RNG = np.random.default_rng(2)
DATA = {
    "N": N,
    "y": RNG.integers(0, 2, N).tolist(),
    "n": RNG.integers(1, 9, N).tolist(),
    "count": RNG.integers(0, 9, N).tolist(),
    "group": RNG.integers(1, 3, N).tolist(),
    "x": RNG.normal(size=N).tolist(),
    "X": RNG.normal(size=(N, 2)).tolist(),
}


def densities_and_gradients(generated, points, folder):
    (folder / "data.json").write_text(json.dumps(DATA))
    (folder / "points.json").write_text(json.dumps({"params_r": points.tolist()}))
    executable = compiler.executable(Program(SOURCE, {}, None, generated=generated))
    words = "log_prob unconstrained_params=points.json data file=data.json output sig_figs=17"
    subprocess.run([executable, *words.split()], cwd=folder, check=True, capture_output=True)
    return np.loadtxt(folder / "output.csv", delimiter=",", comments=("#", "lp__"))


def test_values_and_gradients_are_stans(tmp_path):
    points = RNG.normal(size=(6, 4 + N))
    points[3:, 4:] *= [[1e-12], [10], [300]]
    ours, stans = (densities_and_gradients(kind, points, tmp_path) for kind in (True, False))
    assert ours[:, 1:] == pytest.approx(stans[:, 1:], rel=1e-6, abs=1e-7)
    assert np.diff(ours[:, 0]) == pytest.approx(np.diff(stans[:, 0]), rel=1e-6)


def test_each_patch_matches_the_code_that_stanc_writes(tmp_path):
    (tmp_path / "work").mkdir()
    program = Program(SOURCE, {}, None, generated=True)
    code, counts = compiler.translated(program, "model", toolchain.find(), tmp_path / "work")
    assert counts["lean density"] == 2
    assert counts["unoptimised"] == 6
    assert counts["local vectors"] == 2 * 4  # in each of stanc's two copies of the density
    assert counts["linear_recurrence"] > 0
    assert counts["vectors"] > len(patches._vector_functions())
    assert [name for name in patches._vector_functions() if f"vectors::{name}" not in code] == []
