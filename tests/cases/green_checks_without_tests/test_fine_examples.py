from library.fines import fine

assert fine(3) == 60
