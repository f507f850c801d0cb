"""Fixtures for every test."""

import pytest

import tinygrad_edu as tg

DEVICES = ["cpu", "sim"]


@pytest.fixture(params=DEVICES, scope="session")
def device(request):
    """The name of a device. A test that takes this runs once on each."""
    return request.param


@pytest.fixture(autouse=True)
def seeded():
    tg.manual_seed(0)
