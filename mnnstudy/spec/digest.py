"""Short, stable names for values."""

import dataclasses
import hashlib
import json


def digest(*values: object) -> str:
    """A hash of JSON values and dataclasses, which does not depend on the order of keys."""
    text = json.dumps(values, sort_keys=True, default=dataclasses.asdict)
    return hashlib.sha256(text.encode()).hexdigest()[:20]
