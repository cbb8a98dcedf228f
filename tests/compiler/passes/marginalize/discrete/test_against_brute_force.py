import numpy as np
import pytest

from .brute import check
from .models import MODELS


@pytest.mark.parametrize("name", MODELS)
def test_density_and_draws(name):
    check(*MODELS[name])


def random_model(rng):
    """A few unknowns with random parents, under observations that read random ones of them."""
    lines, data = ["p ~ dbeta(2, 2)", "for (k in 1:3) { m[k] ~ dgamma(2, 1) }"], {}
    count = rng.integers(1, 6)

    def earlier(limit):
        return f"z[{rng.integers(1, limit + 1)}]" if limit else "1"

    for n in range(count):
        a, b = earlier(n), earlier(n)
        laws = ["dbern(p)", "dbin(p, 2)", f"dbin(p, {a})", f"dbern(p * ({a} > 0))"]
        laws += [f"dbin(ilogit(m[{a} + 1] - {b}), 2)", "dpois(m[1]) T(, 2)"]
        lines.append(f"z[{n + 1}] ~ {rng.choice(laws)}")
    for n in range(count):
        own, other = f"z[{n + 1}]", rng.choice([earlier(count), "1"])
        laws = [f"dnorm(d{n}[i], m[{other} + 1])", f"dpois(d{n}[i] * {own} + 0.1)"]
        laws += [f"dlnorm(-d{n}[i], 2)", f"dbin(p / (1 + {own}), 4)", f"dexp(m[{own} + 1] * x[i])"]
        laws += [f"dweib(2, d{n}[i])", f"dnorm({own}, 1) T(0, d{n}[i] + 3)"]
        value = rng.choice([f"m[{own} + 1] * x[i]", f"p + {own} * {other} * x[i]"])
        law = rng.choice(laws)
        lines += [f"for (i in 1:3) {{ d{n}[i] <- {value}", f"y{n}[i] ~ {law} }}"]
        lines.append(f"o{n} ~ dnorm({own} + p * sum(m), 1)")
        data |= {f"y{n}": rng.integers(1, 4, 3), f"o{n}": rng.normal(2)}
    point = {"p": rng.uniform(0.2, 0.8), "m": rng.uniform(0.5, 2, 3)}
    return "\n".join(lines), data | {"x": rng.uniform(0.5, 2, 3)}, {"z": range(3)}, point


@pytest.mark.parametrize("seed", range(60))
def test_random_models(seed):
    check(*random_model(np.random.default_rng(seed)), draws=500)


@pytest.mark.parametrize(
    "move", ["dbin(p, z[i, t - 1])", "dbin(p * x[t], 8)", "dpois(p * z[i, t - 1]) T(, 8)"]
)
@pytest.mark.parametrize("y", [[[5, 3], [4, 0]], [[np.nan, 2], [np.nan, 2]]])
def test_chains_with_many_states(move, y):
    text = f"""p ~ dbeta(2, 2)
    for (i in 1:2) {{ z[i, 1] ~ dbin(p, 8)  for (t in 2:2) {{ z[i, t] ~ {move} }}
      for (t in 1:2) {{ y[i, t] ~ dbin(0.7, z[i, t]) }} }}
    o ~ dnorm(z[1, 1] - z[2, 1], 1)"""
    check(text, {"y": y, "x": [1, 0.5], "o": 1}, {"z": range(9)}, {"p": 0.6}, draws=500)
