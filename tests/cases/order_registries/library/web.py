import flask

app = flask.Flask(__name__, static_folder=None)
