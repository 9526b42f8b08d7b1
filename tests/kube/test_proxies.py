from base64 import b64encode

import pytest

from batchwarden.kube.errors import ClusterError
from batchwarden.proxies import proxy_for
from tests.kube.servers import proxy_to

PROXY = "http://proxy.test:3128"


@pytest.fixture
def proxy(server):
    with proxy_to(server) as proxy:
        proxy.address = f"127.0.0.1:{proxy.server_port}"
        yield proxy


@pytest.fixture
def remote(server):
    """Loopback addresses are never proxied. This one isn't one of them, and still leads to the test's server."""
    return {"server": f"https://0.0.0.0:{server.server_port}", "tls-server-name": "127.0.0.1"}


@pytest.mark.parametrize(
    ("name", "exceptions", "is_proxied"),
    [
        ("HTTPS_PROXY", {}, True),
        ("https_proxy", {"NO_PROXY": "10.0.0.0/8"}, True),
        ("HTTPS_PROXY", {"NO_PROXY": "example.com, 0.0.0.0/8"}, False),
        ("https_proxy", {"no_proxy": "0.0.0.0"}, False),
        ("HTTP_PROXY", {}, False),
    ],
)
async def test_the_environment_decides(call_once, configure, proxy, remote, monkeypatch, name, exceptions, is_proxied):
    configure(cluster=remote)
    for variable, value in {name: proxy.address, **exceptions}.items():
        monkeypatch.setenv(variable, value)
    await call_once()
    assert bool(proxy.seen) == is_proxied


async def test_loopback_is_reached_directly(call_once, proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", proxy.address)
    await call_once()
    assert proxy.seen == []


async def test_a_kubeconfigs_proxy_is_always_used_with_its_password(call_once, configure, proxy, server, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    configure(cluster={"proxy-url": f"http://ada:hush%40@{proxy.address}"})
    await call_once()
    assert proxy.seen == [(f"127.0.0.1:{server.server_port}", f"Basic {b64encode(b'ada:hush@').decode()}")]
    assert "Proxy-Authorization" not in server.seen[0].headers

    proxy.refuses = True
    with pytest.raises(ClusterError, match="407") as refusal:
        await call_once()
    assert "hush" not in str(refusal.value)


async def test_a_proxy_of_another_kind_is_refused(call_once, configure, proxy):
    configure(cluster={"proxy-url": f"ftp://{proxy.address}"})
    with pytest.raises(ClusterError, match="give an http:// or https:// one"):
        await call_once()


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("", ["localhost", "127.0.0.2", "[::1]"], ["a.test"]),
        ("*", ["a.test", "10.0.0.1"], []),
        ("A.test", ["a.test", "b.a.TEST:6443"], ["ba.test", "a.test.org"]),
        (".a.test", ["b.a.test"], ["a.test"]),
        ("*.a.test", ["b.a.test"], ["a.test"]),
        ("a.test:443", ["a.test", "a.test:443"], ["a.test:6443"]),
        (" ,10.96.0.1/12,", ["10.96.0.1", "10.111.255.255:6443"], ["10.112.0.0", "[fd00::1]", "a.test"]),
        ("10.0.0.1:6443", ["10.0.0.1:6443"], ["10.0.0.1"]),
        ("0.1", [], ["10.0.0.1"]),
        ("fd00::/8", ["[fd00::1]"], ["[fe00::1]", "10.0.0.1"]),
        ("fd00::1:443", ["[fd00::1:443]"], ["[fd00::1]"]),
        ("[fd00::1]:443", ["[fd00::1]"], ["[fd00::1]:6443"]),
    ],
)
def test_no_proxy(no_proxy, direct, proxied):
    environment = {"HTTPS_PROXY": PROXY, "NO_PROXY": no_proxy}
    chosen = {host: proxy_for(f"https://{host}", environment) for host in direct + proxied}
    assert chosen == dict.fromkeys(direct) | dict.fromkeys(proxied, PROXY)


def test_upper_case_comes_first():
    environment = {"HTTPS_PROXY": PROXY, "https_proxy": "other.test", "NO_PROXY": "b.test", "no_proxy": "a.test"}
    assert proxy_for("https://a.test", environment) == PROXY
