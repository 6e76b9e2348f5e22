import time

time.sleep(1)  # stands for importing a machine learning library


def next_week(sales):
    return sum(sales) / len(sales)
