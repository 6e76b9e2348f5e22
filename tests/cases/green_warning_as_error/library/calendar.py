def due_day(start):
    return start + 21
