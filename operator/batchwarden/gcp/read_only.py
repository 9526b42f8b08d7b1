"""The calls that `doctor` makes. Each is made once, many at a time, and a refusal is an answer like any other."""

import asyncio
import json
import re
from collections.abc import Mapping
from typing import Any

import requests
from google.auth.exceptions import GoogleAuthError

from batchwarden.api import Body
from batchwarden.doctor.facts import Answer, NoAnswer
from batchwarden.gcp.apis import Apis
from batchwarden.gcp.http import RestError, send
from batchwarden.gcp.threads import in_own_thread
from batchwarden.gcp.tokens import Tokens

_CALLS_AT_ONCE = 32


class ReadOnlyApi:
    def __init__(self, apis: Apis, timeout: float) -> None:
        self.is_emulator = apis.is_emulator
        self.was_reached = False
        """Whether Google has answered anything, if only with a refusal."""
        self._apis, self._timeout = apis, timeout
        self._tokens = Tokens(apis)
        self._slots = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._calls: dict[str, asyncio.Task[Answer]] = {}

    async def sign_in(self, account: str | None) -> NoAnswer | None:
        """What keeps us from calling as `account`, or as ourselves."""
        headers = await self._headers(account)
        return headers if isinstance(headers, NoAnswer) else None

    async def own_account(self) -> str | None:
        """A service account's credentials know it. For a person's, Google is asked."""
        if "@" in (account := self._tokens.own_account or ""):  # a pod that is its own principal has no email
            return account
        answer = await self.ask("openidconnect", "/v1/userinfo")
        return answer.get("email") if isinstance(answer, dict) else None

    async def ask(
        self, service: str, path: str, body: Body | None = None, account: str | None = None, **query: str
    ) -> Answer:
        """With a body it is a POST, which some of Google's reads are."""
        key = json.dumps([service, path, body, account, query])
        if key not in self._calls:
            self._calls[key] = asyncio.create_task(self._ask(service, path, body, account, query))
        return await self._calls[key]

    async def get(
        self, service: str, project: str, path: str, query: Mapping[str, str], account: str | None = None
    ) -> Any:
        """As a RestApi."""
        if isinstance(answer := await self.ask(service, path, None, account, **query), NoAnswer):
            raise RestError(answer.message, answer.status)
        return answer

    async def close(self) -> None:
        """No connection outlives its call."""

    async def _headers(self, account: str | None) -> dict[str, str] | NoAnswer:
        try:
            return await asyncio.wait_for(self._tokens.headers(account), self._timeout)
        except TimeoutError:
            return NoAnswer(f"no token within {self._timeout:g}s")
        except GoogleAuthError as error:
            cause = error.__cause__
            return self._refusal("iamcredentials", cause) if isinstance(cause, RestError) else NoAnswer(str(error))

    async def _ask(
        self, service: str, path: str, body: Body | None, account: str | None, query: Mapping[str, str]
    ) -> Answer:
        url, method = self._apis.origin(service) + path, "GET" if body is None else "POST"
        if isinstance(headers := await self._headers(account), NoAnswer):
            return headers
        if service == "openidconnect":  # it belongs to no project, so none can be charged for it
            headers.pop("x-goog-user-project", None)

        def call() -> Any:
            options = {"params": query, "json": body, "headers": headers, "timeout": self._timeout}
            with requests.Session() as session:
                return send(session, self._apis, method, url, **options).body

        try:
            async with self._slots:
                reply = await asyncio.wait_for(in_own_thread(call), self._timeout)
        except TimeoutError:
            return NoAnswer(f"no answer from {url} within {self._timeout:g}s")
        except RestError as error:
            return self._refusal(service, error)
        self.was_reached = True
        return reply if isinstance(reply, dict) else NoAnswer(f"{url} answered with no JSON object")

    def _refusal(self, service: str, error: RestError) -> NoAnswer:
        self.was_reached |= not error.may_pass and error.status != 401
        reason, consumer = error.info.get("reason", ""), error.info.get("metadata", {}).get("consumer", "")
        disabled_in = consumer.removeprefix("projects/") if reason == "SERVICE_DISABLED" else None
        host = f"{service}.googleapis.com"
        message = re.sub(r"^\S+(?= answered)", host, str(error))
        return NoAnswer(message, error.status, reason, host, disabled_in)
