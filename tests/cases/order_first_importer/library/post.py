def deliver():
    return "delivered"
