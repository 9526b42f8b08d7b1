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


@pytest.mark.parametrize(
    ("name", "exceptions", "is_proxied"),
    [
        ("HTTPS_PROXY", {}, True),
        ("https_proxy", {"NO_PROXY": "10.0.0.0/8"}, True),
        ("HTTPS_PROXY", {"NO_PROXY": "example.com, 127.0.0.0/8"}, False),
        ("https_proxy", {"no_proxy": "127.0.0.1"}, False),
        ("HTTP_PROXY", {}, False),
        ("ALL_PROXY", {}, True),
    ],
)
async def test_the_environment_decides(call_once, proxy, monkeypatch, name, exceptions, is_proxied):
    # Loopback is exempt from proxies, and it is all that a test may call.
    monkeypatch.setattr("batchwarden.proxies._is_loopback", lambda _: False)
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


async def test_a_proxys_password_need_not_be_escaped(call_once, configure, proxy):
    configure(cluster={"proxy-url": f"http://ada:hush/#?[@@{proxy.address}"})
    await call_once()
    assert proxy.seen[0][1] == f"Basic {b64encode(b'ada:hush/#?[@').decode()}"


@pytest.mark.parametrize("address", ["127.0.0.1:port", "127.0.0.1:99999", ""])
async def test_a_proxy_with_a_bad_address_is_refused_without_its_password(call_once, configure, address):
    configure(cluster={"proxy-url": f"http://ada:hush@{address}"})
    with pytest.raises(ClusterError, match=r"can't use the proxy .*, such as http://proxy:3128") as refusal:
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
        (".a.test", ["b.a.test"], ["ba.test"]),
        ("a.test:443", ["a.test:443"], ["a.test:6443"]),
        (" ,10.96.0.1/12,", ["10.96.0.1", "10.111.255.255:6443"], ["10.112.0.0", "[fd00::1]", "a.test"]),
        ("10.0.0.1:6443", ["10.0.0.1:6443"], ["10.0.0.1"]),
        ("fd00::/8", ["[fd00::1]"], ["[fe00::1]", "10.0.0.1"]),
        ("fd00::1:443", ["[fd00::1:443]"], ["[fd00::1]"]),
        ("[fd00::1]:443", ["[fd00::1]:443"], ["[fd00::1]:6443"]),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.setenv("HTTPS_PROXY", PROXY)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    chosen = {host: proxy_for(f"https://{host}") for host in direct + proxied}
    assert chosen == dict.fromkeys(direct) | dict.fromkeys(proxied, PROXY)
