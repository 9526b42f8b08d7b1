"""Builds the Dockerfile with no registry, on a stand-in for its base: Debian with the same version of Python."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from batchwarden.sandbox.binaries import cache_folder
from tests.deploy.programs import ROOT

BASE, DEBIAN = "python:3.11-slim", "bookworm"
IMAGE = "localhost/batchwarden:test"
_PIP_ADDRESSES = ("index-url", "extra-index-url", "trusted-host", "proxy")
_PIP_FILES = ("cert", "client-cert")


def missing_requirements():
    missing = []
    if tools := [tool for tool in ("buildah", "debootstrap") if not _find(tool)]:
        missing.append(f"{' and '.join(tools)} (on Debian or Ubuntu: apt-get install {' '.join(tools)})")
    if sys.platform != "linux" or os.geteuid() != 0:
        missing.append("root on Linux (sudo make test-image)")
    return missing


def _find(tool):
    return shutil.which(tool, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def debian_mirror():
    """The one that apt uses here, if this is Debian."""
    if not _find("apt-get"):
        return None
    mirrors = _run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    return next((mirror for mirror in mirrors if mirror.startswith("http")), None)


def _stand_in_files():
    """Kept in the cache, since debootstrap takes a minute or more."""
    kept = cache_folder() / f"stand-in-{DEBIAN}"
    if not kept.exists():
        print(f"\nInstalling Debian {DEBIAN} in {kept} (once)...")
        kept.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=kept.parent) as folder:
            root = Path(folder, "root")
            options = ["--variant=minbase", "--include=python-is-python3,python3-pip,ca-certificates"]
            _run(_find("debootstrap"), *options, DEBIAN, root, *filter(None, [debian_mirror()]))
            # These name the mirror or this machine, or only take up room.
            for name in ("etc/apt/sources.list", "etc/hostname", "etc/resolv.conf", "var/log/bootstrap.log"):
                (root / name).unlink(missing_ok=True)
            for name in ("var/lib/apt/lists", "var/cache/apt"):
                shutil.rmtree(root / name)
            Path(folder).rename(kept)  # the folder above the root keeps other users from its setuid programs
    return kept / "root"


def pip_settings():
    """How pip reaches its index here. Folders of packages on this machine are left out."""
    lines = _run(sys.executable, "-m", "pip", "config", "list").splitlines()
    listed = {key: ast.literal_eval(value) for key, _, value in (line.partition("=") for line in lines)}
    settings = {}
    for section in ("global", "install", ":env:"):  # a later one wins
        for name in (*_PIP_ADDRESSES, *_PIP_FILES):
            settings[name] = listed.get(f"{section}.{name}", settings.get(name, ""))
    for name in _PIP_ADDRESSES:
        settings[name] = " ".join(word for word in settings[name].split() if not word.startswith(("file:", "/")))
    return {name: value for name, value in settings.items() if value}


class Buildah:
    """Keeps its images in `folder`, so that no other build can take the stand-in for the real base."""

    def __init__(self, folder):
        self._folder = folder
        self.command = [_find("buildah"), f"--root={folder}/images", f"--runroot={folder}/run", "--storage-driver=vfs"]

    def __call__(self, *args):
        return _run(*self.command, *args)

    def build(self):
        bases = set(re.findall(r"^FROM (\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE))
        assert bases == {BASE}, "Set BASE to the Dockerfile's base, and DEBIAN to a release with the same Python."
        container = self("from", "scratch")
        self("add", container, _stand_in_files(), "/")
        self("config", "--env=PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin", container)
        self("commit", "--rm", container, BASE)
        print(f"\nBuilding the Dockerfile. Its base is a stand-in: Debian {DEBIAN}'s Python, not the real {BASE}.")
        self("build", "--pull-never", "--isolation=chroot", *self._pip_volumes(), f"--tag={IMAGE}", ROOT)

    def _pip_volumes(self):
        """Mounted while the build runs, so they are in no layer."""
        settings, mounts = pip_settings(), {"/etc/pip.conf": self._folder / "pip.conf"}
        for name in settings.keys() & _PIP_FILES:
            mounts[f"/run/pip-{name}"] = Path(settings[name]).expanduser().resolve()
            settings[name] = f"/run/pip-{name}"
        lines = ["[global]", *(f"{name} = {value}" for name, value in settings.items())]
        mounts["/etc/pip.conf"].write_text("\n".join(lines))
        return [f"--volume={source}:{target}:ro" for target, source in mounts.items()]

    def image_config(self):
        return json.loads(self("inspect", "--type=image", IMAGE))["OCIv1"]["config"]

    def new_container(self):
        """Its name, and the folder that is its root."""
        name = self("from", "--pull-never", "--http-proxy=false", IMAGE)
        return name, Path(self("mount", name))
