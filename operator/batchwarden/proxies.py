"""Chooses a proxy by the rules of Go's HTTP client, which are kubectl's.

Python's own rules know no CIDRs in NO_PROXY, and each library adds different ones.
"""

from collections.abc import Mapping
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit


def proxy_for(url: str, environment: Mapping[str, str]) -> str | None:
    """The URL of the proxy to reach `url` through, or None to connect directly."""
    target = urlsplit(url)
    host, port = target.hostname or "", target.port or (443 if target.scheme == "https" else 80)
    proxy = _variable(f"{target.scheme}_proxy", environment)
    if not proxy or _is_loopback(host):
        return None
    exceptions = _variable("no_proxy", environment).lower().split(",")
    if any(_covers(entry.strip(), host, port) for entry in exceptions):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _variable(name: str, environment: Mapping[str, str]) -> str:
    return environment.get(name.upper()) or environment.get(name.lower(), "")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _covers(entry: str, host: str, port: int) -> bool:
    """`example.com` covers itself and its subdomains; `.example.com` and `*.example.com` only the subdomains."""
    if entry == "*":
        return True
    if not _address(entry):  # the end of a bare IPv6 address looks like a port
        entry = entry.removesuffix(f":{port}").strip("[]")
    if address := _address(host):
        try:
            return address in ip_network(entry, strict=False)
        except ValueError:
            return False
    domain = entry.removeprefix("*.").removeprefix(".")
    return bool(domain) and (host == entry or host.endswith(f".{domain}"))
