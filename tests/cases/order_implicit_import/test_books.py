from library.books import Book


def test_columns():
    assert "isbn" in Book.__table__.columns
