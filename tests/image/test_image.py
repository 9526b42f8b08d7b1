"""`make test-image`: Helm installs the chart, and its pod runs from the image, with a mounted service account."""

import os
import shutil
import signal
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest

from batchwarden.emulator.server import Emulator
from batchwarden.emulator.world import World
from batchwarden.sandbox.process import ChildProcess
from batchwarden.sandbox.stack import Sandbox
from tests.deploy.node import Node
from tests.deploy.programs import REQUIRED, ROOT, upgrade
from tests.e2e.harness import Tenant
from tests.image.buildah import debian_mirror, pip_settings

NAMESPACE = "/api/v1/namespaces/batchwarden"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/batchwarden/leases"


class Container(ChildProcess):
    """Signals go to the entrypoint, as the kubelet's do, and not to the buildah processes above it."""

    def entrypoint_pid(self):
        pid = self.pid
        while children := [
            pid for path in Path(f"/proc/{pid}/task").glob("*/children") for pid in path.read_text().split()
        ]:
            (pid,) = children
        return int(pid)

    def terminate(self, grace=30):
        os.kill(self.entrypoint_pid(), signal.SIGTERM)
        return self._process.wait(grace)

    def kill(self):
        if self._process.poll() is None:
            with suppress(OSError):
                os.kill(self.entrypoint_pid(), signal.SIGKILL)
        super().kill()


class ImageNode(Node):
    def __init__(self, box, buildah):
        super().__init__(box)
        self.buildah = buildah
        self.container, self.root = buildah.new_container()

    def start_container(self, name, args, variables, token):
        plane, account, scratch = self.box.control_plane, self.box.folder / name, self.box.folder / f"{name}-tmp"
        for folder in (account, scratch):
            folder.mkdir()
        (account / "token").write_text(token)
        (account / "namespace").write_text("batchwarden")
        shutil.copy(plane.certificates.certificate, account / "ca.crt")
        for path in (account, *account.iterdir()):
            path.chmod(0o755)
        scratch.chmod(0o777)
        variables |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": plane.api.port}
        options = [
            "--isolation=chroot",
            "--cap-drop=all",
            # /var/run links to /run, and buildah would follow that link out of the container.
            f"--volume={account}:/run/secrets/kubernetes.io/serviceaccount:ro",
            f"--volume={scratch}:/tmp",
            *(f"--env={key}={value}" for key, value in variables.items()),
        ]
        # `buildah run` takes the user and the environment from the image, but not the entrypoint.
        entrypoint = self.buildah.image_config()["Entrypoint"]
        command = [*self.buildah.command, "run", *options, self.container, "--", *entrypoint, *args]
        return Container(name, command, self.box.folder / f"{name}.log", {"PATH": os.defpath})


@pytest.fixture
def node(plane, buildah):
    plane.start_controller_manager()
    with Emulator(World()) as emulator:
        node = ImageNode(Sandbox(plane.kubeconfig.parent, plane, emulator), buildah)
        try:
            yield node
        finally:
            node.box.kill_operators()


def test_the_charts_pod_gets_ready_runs_a_job_as_its_own_user_and_stops_cleanly(node, plane):
    # Helm waits for the pod, which the node reports as ready once all three of its probes pass.
    upgrade(plane, REQUIRED | {"replicas": 1, "pollInterval": "200ms"}, meanwhile=node.serve)
    (container,) = node.running.values()
    (pod,) = plane.api.request("GET", f"{NAMESPACE}/pods")["items"]
    user, group = (pod["spec"]["securityContext"][key] for key in ("runAsUser", "runAsGroup"))
    process = Path(f"/proc/{container.entrypoint_pid()}/status").read_text().splitlines()
    assert [line.split()[1] for line in process if line.startswith(("Uid:", "Gid:"))] == [str(user), str(group)]

    tenant = Tenant(node.box, node)
    tenant.apply()
    tenant.wait(phase="Succeeded")
    tenant.close()

    def leaders():
        return [lease["spec"].get("holderIdentity") or None for lease in plane.api.request("GET", LEASES)["items"]]

    assert leaders() != [None]
    assert container.terminate() == 0, container.output()
    assert leaders() == [None]
    assert "Traceback" not in container.output(), container.output()
    # The chart makes the root read-only, which buildah can't.
    assert [path for path in node.root.rglob("*") if path.lstat().st_uid == user] == []


def test_the_image_has_this_version_and_nothing_of_the_machine_that_built_it(buildah):
    container, root = buildah.new_container()
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert buildah("run", "--isolation=chroot", container, "batchwarden", "--version") == f"batchwarden {version}"
    assert not (root / "source").exists()
    for name in ("etc/pip.conf", "run/pip-cert", "run/pip-client-cert", "etc/apt/sources.list"):
        assert not (root / name).exists() or not (root / name).read_text(), name
    config = str(buildah.image_config())
    assert [value for value in (debian_mirror(), *pip_settings().values()) if value and value in config] == []
