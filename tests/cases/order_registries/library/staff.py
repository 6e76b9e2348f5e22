from library.web import app


@app.get("/Staff")
def staff():
    return "staff"
