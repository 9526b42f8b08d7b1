"""From volumes, disks and containers' binds to `task.volumes`, each at the path where the task saw it."""

import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from batchwarden.api.volume import Volume
from batchwarden.gcp.volumes import batch_volumes, vm_bind_script, vm_rebind_script
from batchwarden.machines import series
from batchwarden.offline.importing.fields import Field, objection
from batchwarden.offline.importing.job import Json, SourceJob, given

_GANG_BIND = re.compile("(/etc/cloudbatch-taskgroup-hosts|/etc/ssh):\\1(:r[ow])?")


@dataclass
class _Mount:
    """A volume of the VM."""

    volume: Field
    path: PurePosixPath
    source: Json
    fields: list[Field]
    """The fields to mark as taken once `source` is used."""
    is_read_only: bool


@dataclass
class Storage:
    job: SourceJob
    is_gang: bool
    volumes: list[Json] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._mounts = [mount for volume in self.job.task["volumes"] if (mount := self._read(volume))]

    def take_vm_mounts(self) -> None:
        """For a step that has no binds of its own, and so finds each volume where the VM mounts it."""
        for mount in self._mounts:
            if why_not := self._add(mount, PurePosixPath(), str(mount.path), is_read_only=False):
                mount.volume.leave(why_not)

    def take_bind(self, bind: Field) -> None:
        if self.is_gang and _GANG_BIND.fullmatch(bind.value):
            bind.take()
            return
        parts = re.fullmatch("(/[^:]*):(/[^:]*)(?::(ro|rw))?", bind.value)
        holding = [m for m in self._mounts if parts and PurePosixPath(parts[1]).is_relative_to(m.path)]
        if not (parts and holding):
            bind.leave("a container sees only task.volumes, read-only or not, and none of the VM's own folders")
            return
        mount = max(holding, key=lambda mount: len(mount.path.parts))
        folder, target = PurePosixPath(parts[1]).relative_to(mount.path), str(PurePosixPath(parts[2]))
        if why_not := self._add(mount, folder, target, is_read_only=parts[3] == "ro"):
            bind.leave(why_not)
        else:
            bind.take()

    def take_our_binds(self, script: Field) -> bool:
        """Whether it is the script by which the operator puts volumes in place on a VM."""
        text = script.value or ""
        targets = dict(re.findall(r"mount --bind (\S+) ([^\s;]+)", text))
        paths = [targets.get(str(mount.path), str(mount.path)) for mount in self._mounts]
        wanted = [
            mount.source | {"mountPath": path, "readOnly": f"remount,bind,ro {path} " in f"{text} "}
            for mount, path in zip(self._mounts, paths, strict=True)
        ]
        if not (text and self.job.is_ours) or any(objection(Volume, volume) for volume in wanted):
            return False
        models = [Volume.model_validate(volume) for volume in wanted]
        if not script.take_if(*(vm_bind_script(models, is_vm_shared=shared) for shared in (False, True))):
            return False
        for mount, model in zip(self._mounts, models, strict=True):
            self._add(mount, PurePosixPath(), model.mount_path, is_read_only=model.read_only)
        return True

    def our_rebinds(self) -> list[str]:
        """What the operator puts before an alwaysRun script, on a VM of its own and on a shared one."""
        models = [Volume.model_validate(volume) for volume in self.volumes]
        return [vm_rebind_script(models, is_vm_shared=shared) for shared in (False, True)]

    def _add(self, mount: _Mount, folder: PurePosixPath, target: str, *, is_read_only: bool) -> str | None:
        """Adds `folder` of the mount as a volume at `target`. Returns None, or the reason that it can't."""
        source = _inside(mount.source, folder)
        volume = (source or {}) | {"mountPath": target} | given(readOnly=is_read_only or mount.is_read_only)
        if volume in self.volumes:
            return None
        if source is None or ("scratch" in source and mount.volume["mountPath"].is_taken):
            return "a scratch disk is mounted whole, at one path and in one way for every step"
        if any(other["mountPath"] == target for other in self.volumes):
            return f"every step sees the same volumes, and {target} is mounted otherwise for another"
        if refusal := objection(Volume, volume):
            return f"in a BatchJob, {refusal}"
        self.volumes.append(volume)
        for used in mount.fields:
            used.take()
        return None

    def _read(self, volume: Field) -> _Mount | None:
        options = [(option, option.value.removeprefix("-o").strip()) for option in volume["mountOptions"]]
        usual = _bucket_options() if volume["gcs"] else []
        fields = [volume["mountPath"], *(option for option, text in options if text in ("ro", "rw", *usual))]
        if gcs := volume["gcs"]["remotePath"]:
            bucket, _, prefix = gcs.value.removeprefix("gs://").partition("/")
            source = {"gcs": given(bucket=bucket, prefix=prefix.strip("/"))}
            fields.append(gcs)
        elif nfs := volume["nfs"]:
            source = {"nfs": given(server=nfs["server"].value, path=nfs["remotePath"].value)}
            fields += [nfs["server"], nfs["remotePath"]]
        elif not (source := self._scratch(volume["deviceName"], fields)):
            volume.leave("a BatchJob attaches only new, empty disks; put data in a bucket or on NFS")
            return None
        is_read_only = any(text == "ro" for _, text in options)
        return _Mount(volume, PurePosixPath(volume["mountPath"].value or ""), source, fields, is_read_only)

    def _scratch(self, device: Field, fields: list[Field]) -> Json:
        disk = next((d for d in self.job.policy["disks"] if device and d["deviceName"].value == device.value), Field())
        size, kind = disk["newDisk"]["sizeGb"], disk["newDisk"]["type"]
        if not size or disk["newDisk"]["image"] or disk["newDisk"]["snapshot"]:
            return {}
        fields += [device, disk["deviceName"], size]
        usual = series.scratch_disk_type(self.job.policy["machineType"].value)
        if kind.value in ("local-ssd", usual):
            fields.append(kind)
        elif kind:
            kind.leave(f"a scratch disk on this machine is {usual}")
        else:
            self.job.note(kind, f"Batch's default is pd-standard, and a scratch disk on this machine is {usual}")
        return {"scratch": given(size=f"{size.value}Gi", localSsd=kind.value == "local-ssd")}


def _inside(source: Json, folder: PurePosixPath) -> Json | None:
    if not folder.parts:
        return source
    for kind, key in (("gcs", "prefix"), ("nfs", "path")):
        if kind in source:
            return {kind: source[kind] | {key: str(source[kind].get(key, "") / folder)}}
    return None


def _bucket_options() -> list[str]:
    """Those that every bucket is mounted with."""
    (rendered,) = batch_volumes([Volume.model_validate({"gcs": {"bucket": "any"}, "mountPath": "/any"})])
    return [option.removeprefix("-o").strip() for option in rendered["mount_options"]]
