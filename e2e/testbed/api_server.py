"""A real Kubernetes API server with RBAC, on loopback. It needs no root, and has no controllers and no node."""

import secrets
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import requests
import trustme
import yaml

from e2e.testbed.api_client import ApiError, Json
from e2e.testbed.process import Daemon, free_ports, run
from e2e.testbed.tools import tool

SERVICE_CIDR = "10.96.0.0/16"
_KUBERNETES_SERVICE_IP = "10.96.0.1"


class ApiServer:
    """Use as a context manager. Data, keys and logs go in `directory`; `kubeconfig` is an administrator's.

    `address` and `enter` (a command prefix that enters a network namespace) are for the private node.
    """

    server: Daemon

    def __init__(
        self,
        directory: Path,
        *,
        address: str = "127.0.0.1",
        enter: Sequence[str] = (),
        server_flags: Sequence[str] = (),
        etcd_flags: Sequence[str] = (),
    ) -> None:
        self.directory = directory
        self.kubeconfig = directory / "kubeconfig"
        self.ca_file = directory / "ca.crt"
        self.service_account_key = directory / "service-account.key"
        self._address = address
        self._enter = enter
        self._server_flags, self._etcd_flags = server_flags, etcd_flags
        self._port, self._etcd_port, self._etcd_peer_port = free_ports(3)
        self.url = f"https://{address}:{self._port}"
        self.etcd_url = f"http://127.0.0.1:{self._etcd_port}"
        self._running = ExitStack()
        self._token = secrets.token_hex(16)
        self._session = requests.Session()
        self._session.trust_env = False

    def call(self, method: str, path: str, body: Json | None = None) -> Any:
        """A request as the administrator, cheap enough to poll. A PATCH is a merge patch. Only on loopback."""
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": content_type}
        answer = self._session.request(
            method, self.url + path, json=body, headers=headers, verify=str(self.ca_file), timeout=30
        )
        if not answer.ok:
            raise ApiError(f"{method} {path}: {answer.status_code} {answer.text[:500]}")
        return answer.json()

    def kubectl(
        self, *args: str | Path, stdin: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        options = ["--kubeconfig", self.kubeconfig, "--cache-dir", self.directory / "kubectl-cache"]
        return run([*self._enter, tool("kubectl"), *options, *args], stdin=stdin, check=check)

    def write_kubeconfig(self, path: Path, token: str, proxy_url: str | None = None) -> Path:
        """A kubeconfig for another identity, such as the one from `kubectl create token SERVICE_ACCOUNT`."""
        cluster = {"server": proxy_url or self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(config))
        return path

    def __enter__(self) -> "ApiServer":
        self.directory.mkdir(parents=True, exist_ok=True)
        self._write_credentials()
        with ExitStack() as started:
            # Its data is thrown away, so there is no point in waiting for an orderly end.
            started.callback(self._start_etcd().stop, grace_s=0)
            self.server = self._start_server()
            started.callback(lambda: self.server.stop(grace_s=0))
            self._await_server()
            self._running = started.pop_all()
        return self

    def start_server(self) -> None:
        """Starts kube-apiserver again, on the same etcd, once the caller has ended `server`."""
        self.server = self._start_server()
        self._await_server()

    def start_controllers(self, *names: str) -> Daemon:
        """The real controller manager, with these controllers alone."""
        flags = [f"--kubeconfig={self.kubeconfig}", f"--controllers={','.join(names)}"]
        command = [*self._enter, tool("kube-controller-manager"), *flags, "--secure-port=0", "--leader-elect=false"]
        return Daemon(command, self.directory / "kube-controller-manager.log")

    def token(self, namespace: str, service_account: str) -> str:
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token"
        return self.call("POST", path, {"spec": {}})["status"]["token"]

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def _await_server(self) -> None:
        self.server.wait_until(self._is_ready, "the API server to be ready", timeout_s=120)

    def _is_ready(self) -> bool:
        paths = ("/readyz", "/api/v1/namespaces/default")
        return all(self.kubectl("get", "--raw", path, check=False).returncode == 0 for path in paths)

    def _write_credentials(self) -> None:
        authority = trustme.CA()
        authority.cert_pem.write_to_path(str(self.ca_file))
        serving = authority.issue_cert(self._address, _KUBERNETES_SERVICE_IP, "kubernetes.default.svc")
        serving.private_key_and_cert_chain_pem.write_to_path(str(self.directory / "serving.pem"))
        trustme.CA().private_key_pem.write_to_path(str(self.service_account_key))
        (self.directory / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        self.write_kubeconfig(self.kubeconfig, self._token)

    def _start_etcd(self) -> Daemon:
        client_url, peer_url = self.etcd_url, f"http://127.0.0.1:{self._etcd_peer_port}"
        flags = [
            f"--data-dir={self.directory / 'etcd'}",
            f"--listen-client-urls={client_url}",
            f"--advertise-client-urls={client_url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            *self._etcd_flags,
        ]
        return Daemon([*self._enter, tool("etcd"), *flags], self.directory / "etcd.log")

    def _start_server(self) -> Daemon:
        flags = [
            f"--etcd-servers={self.etcd_url}",
            f"--bind-address={self._address}",
            f"--advertise-address={self._address}",
            f"--secure-port={self._port}",
            f"--tls-cert-file={self.directory / 'serving.pem'}",
            f"--tls-private-key-file={self.directory / 'serving.pem'}",
            f"--token-auth-file={self.directory / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={self.service_account_key}",
            f"--service-account-signing-key-file={self.service_account_key}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-cluster-ip-range={SERVICE_CIDR}",
            "--kubelet-preferred-address-types=InternalIP",
            *self._server_flags,
        ]
        if self._address == "127.0.0.1":
            # Loopback is no valid endpoint, and with no controllers a namespace never gets the default
            # service account that admitting a pod would need.
            flags += ["--endpoint-reconciler-type=none", "--disable-admission-plugins=ServiceAccount"]
        return Daemon([*self._enter, tool("kube-apiserver"), *flags], self.directory / "kube-apiserver.log")
