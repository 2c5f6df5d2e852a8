import numpy as np
import pytest

from twin.rowpair.heads import Heads, Split
from twin.rowpair.single import SingleNetwork


@pytest.fixture(scope="session")
def network():
    return SingleNetwork()


@pytest.fixture(scope="session")
def colin27():
    return Heads(Split.COLIN27)


@pytest.fixture
def rng():
    return np.random.default_rng(8)
