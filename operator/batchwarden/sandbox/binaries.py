"""Finds etcd, kube-apiserver and kubectl, or fetches them once from conda-forge."""

import asyncio
import fcntl
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from batchwarden.sandbox import SandboxError

KUBERNETES_VERSION = "1.34.3"
ETCD_VERSION = "3.4.16"

_OWN_COPY = "set KUBEBUILDER_ASSETS to a folder that holds etcd and kube-apiserver"


def control_plane_binaries() -> Path:
    """The folder that holds the programs."""
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        folder = Path(assets).expanduser().resolve()
        if missing := [name for name in ("etcd", "kube-apiserver") if not os.access(folder / name, os.X_OK)]:
            raise SandboxError(
                f"KUBEBUILDER_ASSETS is {assets}, which has no executable {' or '.join(missing)}. "
                "Correct it, or unset it to have them downloaded."
            )
        return folder
    return fetch_control_plane(KUBERNETES_VERSION, alternative=_OWN_COPY)


def fetch_control_plane(version: str, *, alternative: str | None = None) -> Path:
    packages = [f"etcd=={ETCD_VERSION}", f"kubernetes-server=={version}", f"kubernetes-client=={version}"]
    return fetch_programs(f"kubernetes-{version}-etcd-{ETCD_VERSION}", packages, alternative=alternative)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "batchwarden"


def fetch_programs(name: str, packages: Sequence[str], *, alternative: str | None = None) -> Path:
    """The `bin` folder of some conda-forge packages. `name` is their folder in the cache, so put versions in it."""
    cache = cache_folder()
    prefix = cache / name
    complete = prefix / ".complete"
    if not complete.exists():
        prefix.mkdir(parents=True, exist_ok=True)
        with (cache / "download.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                asyncio.run(_download(packages, prefix, cache / "packages", alternative))
                complete.touch()
    return prefix / "bin"


async def _download(packages: Sequence[str], prefix: Path, package_cache: Path, alternative: str | None) -> None:
    wanted, otherwise = ", ".join(packages), f", or {alternative}" if alternative else ""
    try:
        import rattler
    except ImportError:
        raise SandboxError(
            f"The sandbox needs {wanted}. To have them downloaded, run "
            f"`pip install 'py-rattler>=0.30,<0.31'` (batchwarden's `sandbox` extra){otherwise}."
        ) from None

    print(f"Fetching {prefix.name} (once)...", file=sys.stderr)
    try:
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, cache_dir=package_cache, show_progress=True)
    except Exception as error:  # rattler's errors share no base class
        raise SandboxError(f"Could not fetch {wanted} from conda-forge: {error}\nTry again{otherwise}.") from error
