def fine(days_late):
    return 20 * days_late


def cap():
    return 500
