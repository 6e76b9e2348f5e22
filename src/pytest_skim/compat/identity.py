"""`id` raises an audit event, which makes it twenty times as slow once skim has a hook."""

from collections.abc import Callable

# Differs among living objects, and runs none of their code.
address: Callable[[object], int] = object.__hash__
