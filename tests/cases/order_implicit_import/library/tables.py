from sqlalchemy import orm

Table = orm.declarative_base()
