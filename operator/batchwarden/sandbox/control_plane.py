"""etcd, kube-apiserver and, if wanted, kube-controller-manager as child processes on loopback."""

import os
import secrets
from contextlib import ExitStack, closing
from pathlib import Path

import yaml

from batchwarden.api import API_VERSION
from batchwarden.api.crd import RESOURCES
from batchwarden.sandbox import SandboxError
from batchwarden.sandbox.api_client import ApiClient
from batchwarden.sandbox.certificates import write_certificates
from batchwarden.sandbox.process import ChildProcess, free_ports

_PORT_TRIES = 3
# Those that make sense without nodes. A Deployment gets its pods, which nothing runs.
_CONTROLLERS = "namespace,garbagecollector,clusterrole-aggregation,serviceaccount,deployment,replicaset,disruption"


class ControlPlane:
    """Keeps its data, logs and kubeconfig in `folder`, which only its owner should be able to read."""

    api: ApiClient
    etcd_port: int

    def __init__(self, binaries: Path, folder: Path) -> None:
        self.binaries = binaries
        self.kubeconfig = folder / "kubeconfig"
        self.processes: list[ChildProcess] = []
        self._folder = folder
        self.certificates = write_certificates(folder)
        self._token = secrets.token_hex(16)
        self._clients = ExitStack()

    def start(self) -> None:
        # Another program may take a port between our choosing it and the child's binding it.
        for tries_left in reversed(range(_PORT_TRIES)):
            try:
                self.etcd_port, peer_port, self._api_port = free_ports(3)
                self.write_kubeconfig(self.kubeconfig, self._token)
                self.api = self._clients.enter_context(closing(ApiClient(self._api_port, self.kubeconfig)))
                self._start_etcd(peer_port)
                self.start_api_server()
                break
            except SandboxError as error:
                self.stop()
                if not tries_left or "address already in use" not in str(error):
                    raise

    def stop(self) -> None:
        self._kill_processes()
        self._clients.close()

    def wipe(self) -> None:
        """Puts an empty cluster behind the same address and credentials."""
        self._kill_processes()
        self.etcd_port, peer_port = free_ports(2)
        self._start_etcd(peer_port)
        self.start_api_server()

    def install_crds(self) -> None:
        for resource in RESOURCES:
            self.api.apply(resource.definition())
        paths = [f"/apis/{API_VERSION}/{resource.plural}" for resource in RESOURCES]
        self.processes[-1].wait_until(lambda: all(map(self.api.answers, paths)))

    def _kill_processes(self) -> None:
        # The data is thrown away, so there is nothing to gain from the API server's slow graceful exit.
        while self.processes:
            self.processes[-1].kill()
            self.processes.pop()

    def _spawn(self, name: str, flags: dict[str, object]) -> ChildProcess:
        command = [str(self.binaries / name), *(f"--{flag}={value}" for flag, value in flags.items())]
        # A bare environment keeps out the user's proxies and ETCD_* settings.
        env = {"PATH": os.defpath}
        if os.uname().machine in ("aarch64", "arm64"):
            env["ETCD_UNSUPPORTED_ARCH"] = "arm64"
        self.processes.append(ChildProcess(name, command, self._folder / f"{name}.log", env))
        return self.processes[-1]

    def _start_etcd(self, peer_port: int) -> None:
        clients, peers = f"https://127.0.0.1:{self.etcd_port}", f"https://127.0.0.1:{peer_port}"
        flags: dict[str, object] = {
            "data-dir": self._folder / f"etcd-{peer_port}",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
            "unsafe-no-fsync": "true",
        }
        for side in ("", "peer-"):
            flags |= {
                f"{side}cert-file": self.certificates.certificate,
                f"{side}key-file": self.certificates.key,
                f"{side}trusted-ca-file": self.certificates.certificate,
                f"{side}client-cert-auth": "true",
            }
        etcd = self._spawn("etcd", flags)
        etcd.wait_until(lambda: "ready to serve client requests" in etcd.output())

    def start_api_server(self) -> None:
        tokens = self._folder / "tokens.csv"
        tokens.write_text(f"{self._token},admin,admin,system:masters\n")
        certificates = self.certificates
        server = self._spawn(
            "kube-apiserver",
            {
                "bind-address": "127.0.0.1",
                "advertise-address": "127.0.0.1",
                "secure-port": self._api_port,
                "endpoint-reconciler-type": "none",
                "service-cluster-ip-range": "10.0.0.0/24",
                "tls-cert-file": certificates.certificate,
                "tls-private-key-file": certificates.key,
                "etcd-servers": f"https://127.0.0.1:{self.etcd_port}",
                "etcd-cafile": certificates.certificate,
                "etcd-certfile": certificates.certificate,
                "etcd-keyfile": certificates.key,
                "token-auth-file": tokens,
                "authorization-mode": "RBAC",
                "service-account-issuer": "https://127.0.0.1",
                "service-account-key-file": certificates.key,
                "service-account-signing-key-file": certificates.key,
            },
        )
        server.wait_until(lambda: self.api.answers("/readyz") and self.api.answers("/api/v1/namespaces/default"))

    def start_controller_manager(self) -> None:
        """Adds namespace deletion, garbage collection and role aggregation. It listens on no port."""
        if not os.access(self.binaries / "kube-controller-manager", os.X_OK):
            raise SandboxError(f"{self.binaries} has no kube-controller-manager. Add it, or unset KUBEBUILDER_ASSETS.")
        manager = self._spawn(
            "kube-controller-manager",
            {
                "kubeconfig": self.kubeconfig,
                "controllers": _CONTROLLERS,
                "secure-port": 0,
                "leader-elect": "false",
                "kube-api-qps": 200,
                "kube-api-burst": 400,
            },
        )
        manager.wait_until(lambda: self.api.answers("/api/v1/namespaces/default/serviceaccounts/default"))

    def write_kubeconfig(self, path: Path, token: str) -> None:
        name = "batchwarden-sandbox"
        cluster = {
            "server": f"https://127.0.0.1:{self._api_port}",
            "certificate-authority": str(self.certificates.certificate),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": "default"}}],
            "current-context": name,
        }
        path.touch(mode=0o600)
        path.write_text(yaml.safe_dump(config))
