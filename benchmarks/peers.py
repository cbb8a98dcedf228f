"""The same models for NumPyro and PyMC, parameterised as in the hand-written Stan."""

from typing import Any

import numpy as np
from cases import Data


def for_numpyro(case: str, d: Data) -> None:
    import jax.numpy as jnp
    import numpyro.distributions as law
    from numpyro import deterministic, factor, sample

    if case == "touch":
        omega, spread = sample("omega", law.Beta(1, 1)), sample("spread", law.Gamma(0.01, 0.01))
        prior = law.Beta(1 + spread * omega, 1 + spread * (1 - omega))
        sample("k", law.Binomial(d["N"], sample("theta", prior.expand([d["S"]]))), obs=d["k"])
    elif case == "regression":
        a, b = sample("a", law.Normal(0, 5)), sample("b", law.Normal(0, 5).expand([d["K"]]))
        sample("y", law.Normal(a + d["X"] @ b, sample("s", law.Exponential(0.5))), obs=d["y"])
    elif case == "clinics":
        a, b = sample("a", law.Normal(0, 2)), sample("b", law.Normal().expand([2]))
        s, z = sample("s", law.Exponential(1)), sample("z", law.Normal().expand([d["J"]]))
        u = deterministic("u", s * z)
        sample("y", law.Bernoulli(logits=a + d["X"] @ b + u[d["g"] - 1]), obs=d["y"])
    elif case == "surveys":
        a = sample("a", law.Normal(0, 2))
        u = sample("u", law.Normal(a, sample("su", law.Exponential(1))).expand([12]))
        v = sample("v", law.Normal(0, sample("sv", law.Exponential(1))).expand([5]))
        mean = d["effort"] * jnp.exp(u[d["site"] - 1] + v[d["year"] - 1])
        sample("y", law.Poisson(mean), obs=d["y"])
    else:
        share, low = sample("share", law.Beta(3, 3)), sample("low", law.Normal(0, 2))
        rise, s = sample("rise", law.Exponential(0.3)), sample("s", law.Exponential(1))
        small, large = (law.Normal(mean, s).log_prob(d["y"]) for mean in (low, low + rise))
        factor("y", jnp.logaddexp(jnp.log1p(-share) + small, jnp.log(share) + large).sum())


def for_pymc(case: str, d: Data) -> Any:
    import pymc as pm

    with pm.Model() as model:
        if case == "touch":
            omega, spread = pm.Beta("omega", 1, 1), pm.Gamma("spread", 0.01, 0.01)
            theta = pm.Beta("theta", 1 + spread * omega, 1 + spread * (1 - omega), shape=d["S"])
            pm.Binomial("k", d["N"], theta, observed=d["k"])
        elif case == "regression":
            a, b = pm.Normal("a", 0, 5), pm.Normal("b", 0, 5, shape=d["K"])
            pm.Normal("y", a + d["X"] @ b, pm.Exponential("s", 0.5), observed=d["y"])
        elif case == "clinics":
            a, b = pm.Normal("a", 0, 2), pm.Normal("b", shape=2)
            u = pm.Deterministic("u", pm.Exponential("s", 1) * pm.Normal("z", shape=d["J"]))
            pm.Bernoulli("y", logit_p=a + d["X"] @ b + u[d["g"] - 1], observed=d["y"])
        elif case == "surveys":
            u = pm.Normal("u", pm.Normal("a", 0, 2), pm.Exponential("su", 1), shape=12)
            v = pm.Normal("v", 0, pm.Exponential("sv", 1), shape=5)
            mean = d["effort"] * pm.math.exp(u[d["site"] - 1] + v[d["year"] - 1])
            pm.Poisson("y", mean, observed=d["y"])
        else:
            share, low = pm.Beta("share", 3, 3), pm.Normal("low", 0, 2)
            means = low + pm.Exponential("rise", 0.3) * np.arange(2)
            s = pm.Exponential("s", 1)
            pm.NormalMixture("y", [1 - share, share], means, s, observed=d["y"])
    return model
