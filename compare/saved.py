"""Reads back a result file, whatever an editor or a shell has done to its encoding."""

import json
from pathlib import Path
from typing import Any

from .errors import BadInput

SCHEMA = 1


def load(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())  # from bytes, it knows a BOM and UTF-16
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(
            f"{path} is not JSON, or is cut short ({error}); write it with -o FILE.json"
        ) from None
    schema = document.get("schema") if isinstance(document, dict) else None
    if not isinstance(schema, int):
        raise BadInput(f"{path} is not a result of abreast: it has no schema number")
    if schema > SCHEMA:
        raise BadInput(f"{path} has schema {schema}, and this abreast reads {SCHEMA}: upgrade it")
    return dict(document)
