"""Creates many objects at once, as a script or a GitOps tool would."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any

import aiohttp

from batchwarden.sandbox.api_client import ApiClient, collection_path

AT_ONCE = 16


@asynccontextmanager
async def connect(api: ApiClient) -> AsyncIterator[aiohttp.ClientSession]:
    connector, server = aiohttp.TCPConnector(ssl=api.tls), f"https://127.0.0.1:{api.port}"
    async with aiohttp.ClientSession(
        server, connector=connector, headers=api.headers, raise_for_status=True
    ) as session:
        yield session


async def create(session: aiohttp.ClientSession, manifest: dict[str, Any]) -> None:
    path = collection_path(manifest["kind"], manifest["metadata"].get("namespace", "default"))
    await (await session.post(path, json=manifest)).read()


async def create_all(api: ApiClient, manifests: Iterable[dict[str, Any]], at_once: int = AT_ONCE) -> None:
    left = iter(manifests)

    async def work(session: aiohttp.ClientSession) -> None:
        for manifest in left:
            await create(session, manifest)

    async with connect(api) as session:
        await asyncio.gather(*(work(session) for _ in range(at_once)))
