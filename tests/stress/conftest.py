"""CI runs these short. `make stress` sets DECAF_STRESS, for the full sizes and the figures."""

import os
import random

import pytest

from support.stress import SEED
from support.tools import require


@pytest.fixture
def rng():
    return random.Random(SEED)


@pytest.fixture
def figure(record_property):
    """Return a function that records a line for the run's summary."""
    return lambda text: record_property("figure", text)


@pytest.fixture
def as_root():
    require(os.geteuid() == 0, "needs root")
