from library import building

assert building.FLOORS[-1] == "first", "a new floor needs tests"


def test_entrance():
    assert "ground" in building.FLOORS
