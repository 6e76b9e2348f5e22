from shop.forecast import next_week


def test_steady_sales():
    assert next_week([4, 4, 4]) == 4
