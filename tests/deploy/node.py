"""Stands in for the kubelet: runs the chart's pods as processes, and reports those whose probes pass as ready."""

import http.client
import os
import re
import sys
from contextlib import closing, suppress

from batchwarden.kube.errors import ClusterError
from batchwarden.sandbox.process import ChildProcess, free_ports
from tests.e2e.harness import eventually

_NAMESPACE = "/api/v1/namespaces/batchwarden"


class Node:
    def __init__(self, box):
        self.box, self.api = box, box.control_plane.api
        self.running, self._ports = {}, {}

    def sync(self):
        pods = {pod["metadata"]["name"]: pod for pod in self.api.request("GET", f"{_NAMESPACE}/pods")["items"]}
        for name in self.running.keys() - pods.keys():
            assert self.running.pop(name).terminate() == 0, self.output()
        for name, pod in pods.items():
            if name not in self.running:
                self._launch(pod)
            self.running[name].check_alive()
            if pod["status"]["phase"] != "Running" and self._passes_probes(pod):
                status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
                with suppress(ClusterError):  # deleted meanwhile
                    path = f"{_NAMESPACE}/pods/{name}/status"
                    self.api.request("PATCH", path, {"status": status}, "application/merge-patch+json")

    def serve(self, helm):
        """Until that command ends."""
        eventually(lambda: self.sync() or helm.poll() is not None, self.output)

    def settle(self, pods):
        eventually(lambda: self.sync() or len(self.running) == pods, self.output)

    def output(self):
        return "\n".join(process.output() for process in self.box.operators)

    def start(self):
        """What a Tenant asks of its operators. Here they come and go with their pods."""
        return self

    def _launch(self, pod):
        name, (container,) = pod["metadata"]["name"], pod["spec"]["containers"]
        variables = {
            variable["name"]: pod["metadata"][variable["valueFrom"]["fieldRef"]["fieldPath"].removeprefix("metadata.")]
            for variable in container["env"]
        }
        args = [re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], arg) for arg in container["args"]]
        # The one change to the arguments: a pod has an address of its own, and here they share loopback.
        (self._ports[name],) = free_ports(1)
        served = args.index(f"--metrics-address=:{container['ports'][0]['containerPort']}")
        args[served] = f"--metrics-address=127.0.0.1:{self._ports[name]}"

        account = f"{_NAMESPACE}/serviceaccounts/{pod['spec']['serviceAccountName']}"
        token = self.api.request("POST", f"{account}/token", {"spec": {}})["status"]["token"]
        variables |= {
            "BATCH_EMULATOR_HOST": self.box.emulator.address,
            "GOOGLE_API_EMULATOR_HOST": self.box.emulator.api_address,
        }
        self.running[name] = self.start_container(name, args, variables, token)
        self.box.operators.append(self.running[name])

    def start_container(self, name, args, variables, token):
        kubeconfig = self.box.folder / f"{name}.kubeconfig"
        self.box.control_plane.write_kubeconfig(kubeconfig, token)
        env = variables | {"PYTHONPATH": os.environ.get("PYTHONPATH", ""), "KUBECONFIG": str(kubeconfig)}
        command = [sys.executable, "-P", "-m", "batchwarden", *args]
        return ChildProcess(name, command, self.box.folder / f"{name}.log", env)

    def _passes_probes(self, pod):
        (container,) = pod["spec"]["containers"]
        for kind in ("startupProbe", "livenessProbe", "readinessProbe"):
            probe = container[kind]["httpGet"]
            assert probe["port"] == container["ports"][0]["name"]
            port = self._ports[pod["metadata"]["name"]]
            try:
                with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
                    connection.request("GET", probe["path"])
                    if connection.getresponse().status != 200:
                        return False
            except OSError:
                return False
        return True
