from hypothesis import given, strategies


def test_few_examples():
    seen = []

    @given(strategies.integers())
    def sample(number):
        seen.append(number)

    sample()
    assert len(seen) <= 3
