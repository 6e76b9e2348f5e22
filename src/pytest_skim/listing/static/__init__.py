"""`skim list --static`: the ids, from source alone. `lister.py` is the place to start."""
