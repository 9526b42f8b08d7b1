"""IAM Credentials: access tokens that say whose they are, so that a test can see who made each call."""

import math
import re
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import NamedTuple

import grpc

from batchwarden.emulator.errors import ApiError, Json, invalid
from batchwarden.emulator.world import Iam

_EMAIL = r"[a-zA-Z0-9._+-]+@[a-z0-9.-]+"
_BEARER = re.compile(rf"(?i:Bearer) emulated~({_EMAIL})~([0-9]{{1,12}})")
_MAX_LIFETIME = 3600


class Caller(NamedTuple):
    account: str | None = None
    expires: float = math.inf

    def check(self, now: float) -> None:
        if now >= self.expires:
            message = "Request had invalid authentication credentials. The access token has expired."
            raise ApiError(grpc.StatusCode.UNAUTHENTICATED, message)


def caller_of(authorization: str) -> Caller:
    """No token is needed, and one from elsewhere is ignored."""
    match = _BEARER.fullmatch(authorization)
    return Caller(match[1], int(match[2])) if match else Caller()


def generate_access_token(iam: Iam, account: str, request: Json, now: float) -> Json:
    if not re.fullmatch(_EMAIL, account):
        raise invalid(f"Invalid form of account ID {account}. Should be an email address.")
    if not (isinstance(scopes := request.get("scope"), list) and scopes):
        raise invalid("Scope required.")
    lifetime = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)s", str(request.get("lifetime") or f"{_MAX_LIFETIME}s"))
    if not lifetime or not 0 < float(lifetime[1]) <= _MAX_LIFETIME:
        raise invalid(f'The lifetime must be like "600s", and at most {_MAX_LIFETIME}s.')
    if any(fnmatchcase(account, glob) for glob in iam.denied_accounts):
        message = "Permission 'iam.serviceAccounts.getAccessToken' denied on resource (or it may not exist)."
        raise ApiError(grpc.StatusCode.PERMISSION_DENIED, message)
    expires = math.ceil(now + min(float(lifetime[1]), iam.token_lifetime))
    return {
        "accessToken": f"emulated~{account}~{expires}",
        "expireTime": datetime.fromtimestamp(expires, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
    }
