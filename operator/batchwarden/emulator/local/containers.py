"""A container's command as a local process. No image is pulled, so this machine's programs stand in for its own."""

import re

from batchwarden.emulator.messages import Message

# A local process has the machine's network, GPUs and /dev/shm already.
_NEEDLESS_OPTIONS = re.compile(r"--(net|network)[= ]+host\b|--gpus[= ]+all\b|--shm-size[= ]+\S+")
# BATCH_HOSTS_FILE names a local file in its place.
_HOSTS_BIND = re.compile(r"(/etc/cloudbatch-taskgroup-hosts):\1(:r[ow])?")


def command_of(container: Message) -> list[str]:
    return [container.entrypoint, *container.commands]


def container_obstacle(container: Message) -> str | None:
    """What a local process can't stand in for."""
    if not container.entrypoint:
        return "an image with no script or command, and only the image knows its entrypoint"
    if not all(map(_HOSTS_BIND.fullmatch, container.volumes)):
        return "volumes in a container, and only root could put them at their paths here"
    if _NEEDLESS_OPTIONS.sub("", container.options).strip() or container.block_external_network:
        return "options for docker, which is not used here"
    return None
