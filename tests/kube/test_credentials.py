import asyncio
import json
import os
import pty
import tempfile
from base64 import b64encode

import pytest
from kubernetes.config import incluster_config

from batchwarden.kube import kubeconfig
from batchwarden.kube.client import open_session
from batchwarden.kube.cluster import Cluster
from batchwarden.kube.credentials import Credentials
from batchwarden.kube.errors import ClusterError, NoCluster
from batchwarden.sandbox.process import free_ports
from tests.support.plugin import read_terminal, started

VERSION = "client.authentication.k8s.io/v1"


def plugin(script):
    return {"exec": {"apiVersion": VERSION, "command": "sh", "args": ["-c", script]}}


def credential(**status):
    return json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": status})


def tokens(server):
    return [seen.headers["Authorization"].split()[1] for seen in server.seen]


def accept_only(server, token):
    server.accepts = lambda seen: seen.headers["Authorization"].split()[1] == token


async def test_a_refused_token_is_read_again(connect, configure, server):
    configure({"token": "old"})
    async with connect() as call:
        await call()
        accept_only(server, "new")
        with pytest.raises(ClusterError) as refusal:
            await call()
        assert refusal.value.status == 401
        configure({"token": "new"})
        assert await call() == []


async def test_kopf_sees_no_refusal_that_a_new_token_mends(configure, server):
    configure({"token": "old"})
    session, address = await open_session(Credentials())
    configure({"token": "new"})
    accept_only(server, "new")
    async with session, session.get(address) as response:
        assert (response.status, tokens(server)) == (200, ["old", "new"])


async def test_a_rotated_token_file_is_read_before_any_refusal(connect, configure, server, tmp_path, monkeypatch):
    monkeypatch.setattr(kubeconfig, "_TOKEN_FILE_REREAD_SECONDS", 0)
    configure({"token": "", "tokenFile": "token"})
    (tmp_path / "token").write_text("old\n")
    async with connect() as call:
        await call()
        (tmp_path / "token").write_text("new\n")
        await call()
    assert tokens(server) == ["old", "new"]


async def test_a_pods_rotated_token_is_read_before_any_refusal(connect, server, certificates, tmp_path, monkeypatch):
    monkeypatch.setattr(kubeconfig, "_TOKEN_FILE_REREAD_SECONDS", 0)
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(certificates.certificate))
    pod = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": server.server_port, "POD_NAMESPACE": "ml"}
    for name, value in (pod | {"KUBECONFIG": "", "HOME": tmp_path}).items():
        monkeypatch.setenv(name, str(value))
    (tmp_path / "token").write_text("old")
    async with connect() as call:
        await call()
        (tmp_path / "token").write_text("new")
        await call()
    assert tokens(server) == ["old", "new"]


async def test_the_operator_keeps_a_good_token_whose_file_has_gone(configure, server, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(kubeconfig, "_TOKEN_FILE_REREAD_SECONDS", 0)
    configure({"tokenFile": "token"})
    (tmp_path / "token").write_text("old")
    async with Cluster.connect() as cluster:
        (tmp_path / "token").unlink()
        await cluster.list_classes()
    assert tokens(server) == ["old"]
    assert "could not be renewed" in caplog.text


@pytest.mark.parametrize(("year", "second"), [(2000, "new"), (2999, "old")])
async def test_a_plugin_runs_again_only_once_its_token_has_expired(connect, configure, server, tmp_path, year, second):
    configure(plugin("cat answer"))
    (tmp_path / "answer").write_text(credential(token="old", expirationTimestamp=f"{year}-01-01T00:00:00Z"))
    async with connect() as call:
        await call()
        (tmp_path / "answer").write_text(credential(token="new"))
        await call()
    assert tokens(server) == ["old", second]


async def test_a_plugins_new_certificate_replaces_a_refused_token(connect, configure, server, certificates, tmp_path):
    configure(plugin("cat answer"))
    (tmp_path / "answer").write_text(credential(token="old"))
    async with connect() as call:
        await call()
        server.accepts = lambda seen: seen.certificate
        certificate, key = certificates.certificate.read_text(), certificates.key.read_text()
        (tmp_path / "answer").write_text(credential(clientCertificateData=certificate, clientKeyData=key))
        await call()
    assert server.seen[-1].certificate
    assert "Authorization" not in server.seen[-1].headers


@pytest.mark.parametrize(
    ("user", "words"),
    [
        (plugin("echo your login has lapsed >&2; exit 3"), "sh: process returned 3. your login has lapsed"),
        (plugin("echo hello"), "sh: failed to decode"),
        (plugin(f"echo '{credential()}'"), "sh: .*neither a token nor a certificate"),
        (plugin(f"echo '{credential(token='t', expirationTimestamp='soon')}'"), "sh: .*soon"),
        ({"exec": {"apiVersion": VERSION, "command": "absent", "installHint": "Get it."}}, "absent: .*No such.*Get it"),
    ],
)
async def test_a_failed_plugin_is_named_and_nothing_is_sent(call_once, configure, server, user, words):
    configure(user)
    with pytest.raises(NoCluster, match=f"credential plugin failed: {words}"):
        await call_once()
    assert server.seen == []


async def test_a_plugin_that_fails_later_is_an_error_too(connect, configure, server, tmp_path):
    configure(plugin("cat answer"))
    (tmp_path / "answer").write_text(credential(token="old"))
    async with connect() as call:
        accept_only(server, "new")
        (tmp_path / "answer").unlink()
        with pytest.raises(NoCluster, match=r"plugin failed: sh: .*answer"):
            await call()
    assert tokens(server) == ["old"]


def test_on_a_terminal_a_failed_plugin_speaks_for_itself(configure):
    configure(plugin("echo your login has lapsed >&2; exit 3"))
    screen, tty = pty.openpty()
    with started("why", stdout=tty) as process:
        os.close(tty)
        said = read_terminal(screen, "\nerror:")
        assert process.wait() == 4
    os.close(screen)
    assert said.startswith("your login has lapsed")


def test_sigterm_ends_an_operator_whose_plugin_hangs_at_the_start(configure, tmp_path):
    configure(plugin("read line < gate"))
    os.mkfifo(tmp_path / "gate")
    env = os.environ | {"BATCH_EMULATOR_HOST": f"127.0.0.1:{free_ports(1)[0]}"}
    with started("run", "--installation-id", "test", env=env) as process:
        # Opening it waits for the plugin, which then waits until it is closed.
        with (tmp_path / "gate").open("w"):
            process.terminate()
            assert process.wait(30) == 0
        assert "Traceback" not in process.stdout.read()


async def test_calls_that_overlap_share_one_run_of_the_plugin(configure, tmp_path):
    configure(plugin(f"echo >> runs; until [ -e go ]; do sleep 0.01; done; echo '{credential(token='t')}'"))
    credentials = Credentials()
    cancelled, *others = [asyncio.create_task(credentials.current()) for _ in range(5)]
    await asyncio.sleep(0)
    cancelled.cancel()
    await asyncio.wait([cancelled])
    (tmp_path / "go").touch()
    assert {access.authorization for access in await asyncio.gather(*others)} == {"Bearer t"}
    assert (tmp_path / "runs").read_text() == "\n"


async def test_no_key_is_left_in_a_file_and_the_kubeconfig_is_untouched(
    connect, configure, server, certificates, tmp_path, monkeypatch
):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    files = {"client-certificate-data": certificates.certificate, "client-key-data": certificates.key}
    config = configure({field: b64encode(file.read_bytes()).decode() for field, file in files.items()})
    written = config.stat().st_mtime_ns
    for _ in range(2):  # the client remembers the files of the first time
        async with connect() as call:
            assert list((tmp_path / "temporary").iterdir()) == []
            await call()
    assert [bool(seen.certificate) for seen in server.seen] == [True, True]
    assert config.stat().st_mtime_ns == written


async def test_without_inline_keys_no_temporary_folder_is_needed(call_once, server, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    await call_once()
    assert tokens(server) == ["t"]


async def test_a_token_follows_no_redirect(call_once, server):
    server.redirect = f"https://localhost:{server.server_port}/elsewhere"
    with pytest.raises(ClusterError, match=r"redirects to .*/elsewhere"):
        await call_once()
    assert len(server.seen) == 1


async def test_impersonation_is_sent_whole(call_once, configure, server):
    configure({"token": "t", "as": "ada", "as-groups": ["ml", "bio"]})
    await call_once()
    headers = server.seen[0].headers
    assert (headers["Impersonate-User"], headers.get_all("Impersonate-Group")) == ("ada", ["ml", "bio"])


async def test_the_server_is_verified_unless_the_kubeconfig_says_not_to(call_once, configure, server):
    for cluster in ({"tls-server-name": "other.test"}, {"certificate-authority": None}):
        configure(cluster=cluster)
        with pytest.raises(ClusterError, match="certificate verify failed"):
            await call_once()
    assert server.seen == []
    configure(cluster={"certificate-authority": None, "insecure-skip-tls-verify": True})
    await call_once()


@pytest.mark.parametrize(("authority", "scheme"), [("loopback.crt", "https"), (None, "http")])
def test_a_server_without_a_scheme_gets_kubectls(configure, authority, scheme):
    configure(cluster={"server": "localhost:8001", "certificate-authority": authority})
    assert kubeconfig.Kubeconfig().access().server == f"{scheme}://localhost:8001"


async def test_a_server_that_is_down_is_named_with_the_reason(configure):
    (port,) = free_ports(1)
    configure(cluster={"server": f"https://127.0.0.1:{port}"})
    async with Cluster.connect() as cluster:
        with pytest.raises(ClusterError, match=f"^can't connect to 127.0.0.1:{port}: Connection refused$"):
            await cluster.list_classes()


def test_an_error_quotes_no_secret(configure):
    configure({"auth-provider": {"name": "oidc", "config": {"client-secret": "hush", "id-token": None}}})
    with pytest.raises(NoCluster, match="id-token") as refusal:
        kubeconfig.Kubeconfig().access()
    assert "hush" not in str(refusal.value)


def test_an_oidc_token_is_fetched_only_from_a_verified_provider(configure, server, certificates):
    issuer = f"https://127.0.0.1:{server.server_port}"
    server.answer = {"token_endpoint": issuer, "access_token": "a", "id_token": "issued", "refresh_token": "r2"}
    provider = {"idp-issuer-url": issuer, "client-id": "i", "client-secret": "s", "refresh-token": "r"}
    provider["id-token"] = "e30.eyJleHAiOjB9."  # {}.{"exp":0}, unsigned
    configure({"auth-provider": {"name": "oidc", "config": provider}})
    with pytest.raises(NoCluster, match="certificate verify failed"):
        kubeconfig.Kubeconfig().access()
    assert server.seen == []

    provider["idp-certificate-authority"] = str(certificates.certificate)
    config = configure({"auth-provider": {"name": "oidc", "config": provider}})
    assert kubeconfig.Kubeconfig().access().authorization == "Bearer issued"
    assert "issued" not in config.read_text()
