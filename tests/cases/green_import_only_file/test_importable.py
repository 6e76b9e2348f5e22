import library.isbn
