from library.calendar import due_day


def lend(title, day):
    return title, due_day(day)
