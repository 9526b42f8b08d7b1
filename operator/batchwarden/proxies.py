"""Chooses the proxy for every call. aiohttp, requests and gRPC would each do so by different rules."""

from ipaddress import ip_address
from urllib.parse import quote, urlsplit
from urllib.request import getproxies

from kubernetes.client.rest import is_socks_proxy_url, should_bypass_proxies


def proxy_for(url: str) -> str | None:
    """The URL of the proxy that the environment names for `url`, or None to connect directly."""
    target, proxies = urlsplit(url), getproxies()
    if _is_loopback(target.hostname or "") or should_bypass_proxies(url, proxies.get("no", "")):
        return None
    proxy = proxies.get(target.scheme)
    # kubectl ignores ALL_PROXY, so one that we can't use is no error.
    if not proxy and not is_socks_proxy_url(proxies.get("all")):  # type: ignore[no-untyped-call]
        proxy = proxies.get("all")
    return as_proxy_url(proxy) if proxy else None


def as_proxy_url(text: str) -> str:
    """Escapes the password. A library would take a / or # in it for the end of the host, and quote it in an error."""
    scheme, _, rest = text.partition("://") if "://" in text else ("http", "", text)
    login, at, address = rest.rpartition("@")
    return f"{scheme}://{quote(login, safe=':%')}{at}{address}"


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
