class StubScanner:
    def __init__(self, barcode):
        self.barcode = barcode
