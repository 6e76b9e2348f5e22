import sqlalchemy as sa

from library.tables import Table


class Book(Table):
    __tablename__ = "book"
    isbn = sa.Column(sa.String, primary_key=True)
    author = sa.Column(sa.ForeignKey("author.key"))
