"""Which worker may take which test."""

from pytest_skim.sharding.workers.pool import Pool


def pool_of(ids, may_split=True):
    pool = Pool(lambda file: may_split)
    return pool, pool.add(["a.py"] * len(ids), ids)


def test_a_test_is_taken_once_though_its_id_occurs_twice():
    pool, tests = pool_of(["a.py::one", "a.py::one"])

    pool.take(tests[0], "first")

    assert list(pool.open_among(tests, "second")) == tests[1:]


def test_a_file_that_gave_other_ids_is_not_shared():
    pool, tests = pool_of(["a.py::one", "a.py::two"])

    assert pool.add(["a.py"] * 2, ["a.py::two", "a.py::one"]) == tests[::-1]
    assert pool.add(["a.py"] * 2, ["a.py::one", "a.py::three"]) == [None, None]


def test_numbered_cases_stay_with_the_worker_that_took_the_first():
    pool, tests = pool_of(["a.py::it[case0]", "a.py::it[case1]", "a.py::other"])

    pool.take(tests[0], "first")

    assert list(pool.open_among(tests, "first")) == tests[1:]
    assert list(pool.open_among(tests, "second")) == tests[2:]


def test_an_unsplit_file_is_open_again_when_its_worker_has_died():
    pool, tests = pool_of(["a.py::one", "a.py::two"], may_split=False)
    pool.take(tests[0], "first")
    assert not list(pool.open_among(tests, "second"))

    pool.put_back([], "first")

    assert list(pool.open_among(tests, "second")) == tests[1:]
