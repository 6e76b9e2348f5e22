from library.readers import Reader


class Dummy(Reader):
    pass
