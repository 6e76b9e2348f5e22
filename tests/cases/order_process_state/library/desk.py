import logging


def check_in(title):
    logging.getLogger(__name__).debug("returned %s", title)


def receipt():
    import thermal_printer

    return thermal_printer.WIDTH
