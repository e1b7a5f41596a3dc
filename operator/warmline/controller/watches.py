"""Kopf's part: two watches that feed the index. Event handlers add no finalizers and no annotations."""

import itertools
from typing import Any

import kopf
from kopf._core.engines.peering import Identity

from warmline.api.base import GROUP, PLURAL, VERSION
from warmline.controller.index import Index
from warmline.controller.settings import Settings
from warmline.kube.connection import load_configuration

_RETRY_S = 3.0


class _NoDiffs(kopf.DiffBaseStorage):
    """Kopf would copy each object several times over, for change handlers that Warmline does not have."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


async def run_watches(settings: Settings, index: Index) -> None:
    """Returns on SIGTERM or SIGINT, and raises if a watch dies."""
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    def login(**_: Any) -> kopf.ConnectionInfo:
        # Kopf's own login knows neither --kubeconfig nor --context. It calls this again when a token expires.
        cluster = load_configuration(settings.kubeconfig, settings.context)
        scheme, _space, token = (cluster.get_api_key_with_prefix("BearerToken") or "").rpartition(" ")
        return kopf.ConnectionInfo(
            server=cluster.host,
            ca_path=cluster.ssl_ca_cert,
            insecure=not cluster.verify_ssl,
            scheme=scheme or None,
            token=token or None,
            certificate_path=cluster.cert_file,
            private_key_path=cluster.key_file,
            proxy_url=cluster.proxy,
        )

    def note_listing(event: kopf.RawEvent) -> None:
        if event["type"] is None:
            index.listed_at_s = index.now_s()

    @kopf.on.event(GROUP, VERSION, PLURAL, registry=registry)
    async def on_policy(event: kopf.RawEvent, **_: Any) -> None:
        note_listing(event)
        index.on_policy(event["object"], deleted=event["type"] == "DELETED")

    @kopf.on.event("", "v1", "pods", registry=registry)
    async def on_pod(event: kopf.RawEvent, **_: Any) -> None:
        note_listing(event)
        index.on_pod(event["object"], deleted=event["type"] == "DELETED")

    await kopf.operator(
        registry=registry,
        settings=_kopf_settings(),
        standalone=True,
        # Kopf would otherwise look up the user's name, which the image's numeric user does not have.
        identity=Identity("warmline"),
        clusterwide=not settings.namespaces,
        namespaces=settings.namespaces,
    )


def _kopf_settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    # Scanning would need the right to watch all CRDs and namespaces.
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.persistence.diffbase_storage = _NoDiffs()
    # Kept short, because Kopf's worker for each object holds the whole object until it times out.
    settings.queueing.idle_timeout = 0.1
    settings.watching.server_timeout = 600
    settings.watching.client_timeout = 630
    settings.watching.connect_timeout = 10
    settings.watching.chunk_size = 250
    settings.networking.request_timeout = 60
    settings.networking.connect_timeout = 10
    # Giving up would end the process, and with it all that has been learned.
    settings.networking.error_backoffs = itertools.repeat(_RETRY_S)
    return settings
