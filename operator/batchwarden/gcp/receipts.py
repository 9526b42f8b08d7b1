"""How a receipt's job holds part of a status: in one variable, as gzipped JSON in base64. This is a stored format."""

import base64
import gzip
import zlib
from collections.abc import Mapping

from batchwarden.api.status import BatchJobStatus

_VARIABLE = "BATCHWARDEN_RECEIPT"


def write_receipt(recorded: BatchJobStatus | None) -> dict[str, str]:
    if recorded is None:
        return {}
    text = recorded.model_dump_json(by_alias=True, exclude_none=True)
    return {_VARIABLE: base64.b64encode(gzip.compress(text.encode(), mtime=0)).decode()}


def read_receipt(variables: Mapping[str, str]) -> BatchJobStatus | None:
    if _VARIABLE not in variables:
        return None
    try:
        return BatchJobStatus.model_validate_json(gzip.decompress(base64.b64decode(variables[_VARIABLE])))
    except (ValueError, OSError, EOFError, zlib.error):  # the operator didn't write it
        return None
