import numpy as np
import pytest

import bayesrun as br


class Survival(br.Model):
    unit = br.Dim()
    status = br.Data(unit)
    late = status == 0
    rate = br.Gamma(30, rate=29)
    t = br.Exponential(rate=rate).censored(right=late).observed("days")


class BothSides(Survival):
    early = br.Data(Survival.unit)
    t = br.Exponential(rate=Survival.rate).censored(left=early, right=Survival.late).observed()


@pytest.mark.parametrize("model", [Survival, BothSides])
@pytest.mark.parametrize("data", [{"n_unit": 3}, {"status": [0, 1, 0]}])
def test_the_prior_needs_no_censored_outcome(model, data):
    t = model().prior(data, seed=1)["t"]
    assert t.shape == (1, 4000, 3)
    assert np.abs(t.mean(axis=(0, 1)) - 1).max() < 4 * t.std() / np.sqrt(4000)


def test_a_simulation_is_uncensored_and_cannot_be_fitted_with_old_flags():
    made = Survival().simulate({"n_unit": 4000}, values={"rate": 2}, seed=1)
    assert abs(made["days"].mean() - 0.5) < 4 * 0.5 / np.sqrt(4000)
    with pytest.raises(br.DataError, match="status is not in the data"):
        Survival().fit(made)
    with pytest.raises(br.ModelError, match="status says what is censored"):
        Survival().simulate({"status": [0, 1]})
