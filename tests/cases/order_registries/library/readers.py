READERS = {}


class Reader:
    def __init_subclass__(cls):
        READERS[cls.__name__] = cls
