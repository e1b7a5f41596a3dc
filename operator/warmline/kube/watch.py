"""Watches one collection of objects. Unlike Kopf's watches, these can be started and stopped at run time."""

import asyncio
import json
import logging
import ssl
from collections.abc import AsyncIterator, Callable
from typing import Generic, TypeVar

import aiohttp
from kubernetes import client

from warmline.kube.transport import Body

_log = logging.getLogger(__name__)
_PAGE = "100"
_WATCH_S, _RETRY_S, _ABSENT_RETRY_S = 240, 2.0, 60.0
# A line is a whole object.
_LONGEST_LINE_BYTES = 4 << 20

Item = TypeVar("Item")


class Watcher:
    def __init__(self, configuration: client.Configuration) -> None:
        self._configuration = configuration
        context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
        if configuration.cert_file:
            context.load_cert_chain(configuration.cert_file, configuration.key_file)
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=configuration.verify_ssl and context, limit=0),
            timeout=aiohttp.ClientTimeout(total=_WATCH_S + 30, connect=10),
            raise_for_status=True,
        )

    async def lines(self, path: str, **query: str) -> AsyncIterator[Body]:
        token = self._configuration.get_api_key_with_prefix("BearerToken")
        headers = {"Authorization": token} if token else {}
        async with self.session.get(self._configuration.host + path, params=query, headers=headers) as response:
            if "watch" not in query:
                yield await response.json()
                return
            while line := await response.content.readuntil(max_size=_LONGEST_LINE_BYTES):
                yield json.loads(line)


class Collection(Generic[Item]):
    """While the API server is away, it keeps what it last saw. A kind that is not installed is empty."""

    def __init__(
        self, watcher: Watcher, path: str, read: Callable[[Body], Item | None], on_change: Callable[[], None]
    ) -> None:
        """`read` keeps what is needed of an object, or nothing."""
        self._watcher, self._path, self._read, self._on_change = watcher, path, read, on_change
        # By UID.
        self.items: dict[str, Item] = {}
        self.is_listed = False
        self.task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        last_fault = None
        while True:
            try:
                version: str | None = await self._list()
                last_fault = None
                while version:
                    version = await self._watch(version)
            except (aiohttp.ClientError, TimeoutError, ValueError) as error:
                if getattr(error, "status", None) == 404:
                    self._replace({})
                    await asyncio.sleep(_ABSENT_RETRY_S)
                elif (fault := str(error) or type(error).__name__) != last_fault:
                    _log.warning("cannot watch %s: %s", self._path, fault)
                    last_fault = fault
            await asyncio.sleep(_RETRY_S)

    async def _list(self) -> str:
        items: dict[str, Item] = {}
        query = {"limit": _PAGE}
        while True:
            [page] = [each async for each in self._watcher.lines(self._path, **query)]
            items |= {body["metadata"]["uid"]: item for body in page["items"] if (item := self._read(body)) is not None}
            if not (token := page["metadata"].get("continue")):
                self._replace(items)
                return str(page["metadata"]["resourceVersion"])
            query["continue"] = token

    def _replace(self, items: dict[str, Item]) -> None:
        self.items, self.is_listed = items, True
        self._on_change()

    async def _watch(self, version: str) -> str | None:
        """Returns the version to go on from, or None if that is too old."""
        query = {"watch": "1", "allowWatchBookmarks": "1", "timeoutSeconds": str(_WATCH_S), "resourceVersion": version}
        async for event in self._watcher.lines(self._path, **query):
            if event["type"] == "ERROR":
                return None
            metadata = event["object"]["metadata"]
            version = metadata["resourceVersion"]
            if event["type"] != "BOOKMARK":
                item = None if event["type"] == "DELETED" else self._read(event["object"])
                if item != self.items.pop(metadata["uid"], None):
                    asyncio.get_running_loop().call_soon(self._on_change)
                if item is not None:
                    self.items[metadata["uid"]] = item
        return version
