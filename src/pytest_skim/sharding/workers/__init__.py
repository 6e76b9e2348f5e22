"""`--skim-dist`: xdist workers take files from a queue, and import only those."""
