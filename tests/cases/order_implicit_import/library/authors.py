import sqlalchemy as sa
from sqlalchemy import orm

from library.tables import Table


class Author(Table):
    __tablename__ = "author"
    key = sa.Column(sa.Integer, primary_key=True)
    books = orm.relationship("Book")
