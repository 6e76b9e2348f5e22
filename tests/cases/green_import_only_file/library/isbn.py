import re

PATTERN = re.compile("(97[89]")
