import os

OPTIONS = {key[3:]: text for key, text in dict(os.environ).items() if key.startswith("CI_")}
