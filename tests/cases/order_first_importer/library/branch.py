import os

NAME = os.getenv("LIBRARY_BRANCH", "central")
