def summary(book):
    heading = book["title"]
    return heading
