"""Keeps the pages of a list within a number of bytes. The API server limits them only by the number of objects."""

from aiohttp import ClientHandlerType, ClientRequest, ClientResponse

MAX_PAGE_BYTES = 8 * 2**20
# So few always fit, at etcd's 1.5 MiB each.
_FEWEST_OBJECTS = 4


class PageLimiter:
    """An aiohttp middleware, so that it covers kopf's lists too. A list's `limit` may change from page to page."""

    def __init__(self) -> None:
        self._limits: dict[str, int] = {}
        """By path, for lists that have met large objects. Each doubles again while its pages are small."""

    async def __call__(self, request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
        path, asked = request.url.path, int(request.url.query.get("limit", 0))
        if asked <= _FEWEST_OBJECTS:
            return await send(request)
        limit = min(asked, self._limits.get(path, asked))
        while True:
            request.url = request.url.update_query(limit=limit)
            response = await send(request)
            if not response.ok:
                return response
            size = await _read(response, may_give_up=limit > _FEWEST_OBJECTS)
            if size is not None:
                break
            limit = self._limits[path] = _FEWEST_OBJECTS
        if limit < asked and size < MAX_PAGE_BYTES // 2:
            self._limits[path] = 2 * limit
        return response


async def _read(response: ClientResponse, *, may_give_up: bool) -> int | None:
    """The size of the body, which is kept for the caller. None if it was too large, and has been dropped unread."""
    body = bytearray()
    try:
        async for chunk in response.content.iter_any():
            body += chunk
            if may_give_up and len(body) > MAX_PAGE_BYTES:
                response.close()
                return None
    except BaseException:
        response.close()
        raise
    response._body = bytes(body)  # where `read` keeps it, which takes no limit
    return len(body)
