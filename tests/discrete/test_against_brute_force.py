import pytest

from .brute import check
from .models import MODELS


@pytest.mark.parametrize("name", MODELS)
def test_density_and_draws(name):
    check(*MODELS[name])
