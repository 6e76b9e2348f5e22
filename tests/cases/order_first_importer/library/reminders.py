from library.post import deliver


def remind():
    return deliver()
