FLOORS = ("ground", "first")


class Shelf:
    def __init__(self, label):
        self.label = label
