import pytest


@pytest.fixture(params=["Ascend910B1", "Ascend950"])
def chip(request):
    return request.param
