import time

time.sleep(1)  # stands for importing a PDF library


def title(month):
    return f"Sales in {month}"
