import pytest

from tests.fuzz.tilings import check


@pytest.mark.parametrize("seed", range(8))
def test_random_networks_on_random_machines(seed, tmp_path):
    check(seed, tmp_path)
