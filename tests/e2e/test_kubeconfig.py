"""The operator reads a kubeconfig as kubectl does."""

import json
import os
from contextlib import closing

import pytest
import yaml

from batchwarden.controller import StartupError
from batchwarden.controller.preconditions import check_cluster
from batchwarden.kube.client import open_session
from batchwarden.kube.cluster import Cluster
from batchwarden.kube.credentials import Credentials
from batchwarden.kube.errors import NoCluster
from batchwarden.kube.paths import Target
from batchwarden.kube.session import Session
from tests.deploy.programs import run

ADA = {"as": "ada", "as-uid": "7", "as-groups": ["ml", "bio"], "as-user-extra": {"example.com/scopes": ["a", "b"]}}


@pytest.fixture
def files(box, tmp_path, monkeypatch):
    """The first acts as ada. The last acts as the admin, and knows the same server by another name."""
    first, last = (yaml.safe_load(box.control_plane.kubeconfig.read_text()) for _ in range(2))
    for kind in ("cluster", "user", "context"):
        first[f"{kind}s"][0]["name"] = "first"
    first["contexts"][0]["context"] = {"cluster": "first", "user": "first"}
    first["current-context"] = "first"
    first["users"][0]["user"] |= ADA
    other_name = {"server": f"https://localhost:{box.control_plane.api.port}", "tls-server-name": "127.0.0.1"}
    last["clusters"][0]["cluster"] |= other_name
    for name, text in (("empty", ""), ("first", yaml.safe_dump(first)), ("last", yaml.safe_dump(last))):
        (tmp_path / name).write_text(text)
    paths = os.pathsep.join(str(tmp_path / name) for name in ("absent", "empty", "first", "last"))
    monkeypatch.setenv("KUBECONFIG", paths)
    return Files(paths)


class Files:
    def __init__(self, kubeconfig):
        self.kubeconfig = kubeconfig

    def kubectl(self, *args):
        return run("kubectl", *args, plane=self).stdout

    def as_kubectl(self):
        server = self.kubectl("config", "view", "--minify", "-ojsonpath={.clusters[0].cluster.server}")
        return server, json.loads(self.kubectl("auth", "whoami", "-ojson"))["status"]["userInfo"]


async def as_the_operator(credentials=None):
    async with Cluster.connect(credentials=credentials) as cluster:
        target = Target.of("selfsubjectreviews", api="authentication.k8s.io/v1")
        review = await cluster._call("create", target, {"kind": "SelfSubjectReview"})
        return cluster.address, review["status"]["userInfo"]


async def test_the_server_and_the_user_are_kubectls_and_stay_when_it_moves_on(files):
    at_first, credentials = files.as_kubectl(), Credentials()
    assert at_first[1]["username"] == "ada"
    assert await as_the_operator(credentials) == at_first
    files.kubectl("config", "use-context", "batchwarden-sandbox")
    assert files.as_kubectl()[0] != at_first[0]
    await credentials.renew()
    assert await as_the_operator(credentials) == at_first


async def test_kopf_and_the_plugin_are_the_same_user_as_kubectl(files):
    server, user = files.as_kubectl()
    path, review = "/apis/authentication.k8s.io/v1/selfsubjectreviews", {"kind": "SelfSubjectReview"}
    with closing(Session(None, None, "test")) as session:
        assert session.create(path, review)["status"]["userInfo"] == user
    http, address = await open_session(Credentials())
    async with http, http.post(address + path, json=review) as response:
        assert (address, (await response.json())["status"]["userInfo"]) == (server, user)


async def test_a_start_without_rights_says_how_to_bind_them(files):
    with pytest.raises(StartupError, match=r'User "ada" cannot list .* with ClusterRoleBindings'):
        await check_cluster(["absent"])


@pytest.mark.parametrize(
    ("text", "words"),
    [("token: [secret", "not valid YAML"), ("- a", "not a kubeconfig"), ("current-context: x", "has no context x")],
)
async def test_a_bad_first_file_is_never_passed_over_or_quoted(files, tmp_path, text, words):
    (tmp_path / "first").write_text(text)
    with pytest.raises(NoCluster, match=f"{words}.*Set KUBECONFIG") as refusal:
        await as_the_operator()
    assert "secret" not in str(refusal.value)
