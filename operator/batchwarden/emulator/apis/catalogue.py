"""Compute Engine's lists of machine and accelerator types, as JSON."""

import base64
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias, TypeVar

from batchwarden.emulator.compute.machines import CATALOGUE, GPU_TYPES, Machine, most_gpus
from batchwarden.emulator.compute.offerings import offers_gpu, offers_machine
from batchwarden.emulator.errors import HttpError, Json
from batchwarden.emulator.names import compute_id, compute_url, digest
from batchwarden.emulator.world import Region

# The region whose offer a zone lists, or None while an outage empties the list.
Offer: TypeAlias = Region | None

_MAX_RESULTS = 500
_CREATED = "1969-12-31T16:00:00.000-08:00"

T = TypeVar("T")


class ListPager:
    """One request for a page. `scope` names the list, so that a token fits no other."""

    def __init__(self, query: Mapping[str, str], cap: int, *scope: str) -> None:
        for field in ("filter", "orderBy"):
            if query.get(field):
                raise _invalid(field, query[field], "The emulator does not support this parameter.")
        size = query.get("maxResults", "0")
        if not (size.isdecimal() and len(size) < 10 and int(size) <= _MAX_RESULTS):
            raise _invalid("maxResults", size, f"Must be between 0 and {_MAX_RESULTS}.")
        self._size = min(int(size) or _MAX_RESULTS, cap)
        self._scope = digest(*scope)[:12]
        token = query.get("pageToken")
        self._offset = self._read(token) if token else 0
        self.is_first = not token

    def _read(self, token: str) -> int:
        try:
            scope, offset = base64.urlsafe_b64decode(token).decode().split(":")
        except ValueError:
            scope = offset = ""
        if scope != self._scope or not offset.isdecimal() or len(offset) > 9:
            raise _invalid("pageToken", token, "Supply the token from the previous page of this list.")
        return int(offset)

    def take(self, items: Iterable[T]) -> tuple[list[T], Json]:
        """The page, and the field that points to the next one if there is more."""
        end = self._offset + self._size
        page = list(itertools.islice(items, self._offset, end + 1))
        if len(page) <= self._size:
            return page, {}
        return page[:-1], {"nextPageToken": base64.urlsafe_b64encode(f"{self._scope}:{end}".encode()).decode()}


def zonal_list(project: str, zone: str, collection: str, region: Offer, pager: ListPager) -> Json:
    if collection == "machineTypes":
        machines, more = pager.take(_machines(region, zone))
        items = [_machine_type(project, zone, machine) for machine in machines]
    else:
        gpus, more = pager.take(gpu for gpu in sorted(GPU_TYPES) if region and offers_gpu(region, zone, gpu))
        items = [_accelerator_type(project, zone, gpu) for gpu in gpus]
    path = f"zones/{zone}/{collection}"
    return {
        "kind": f"compute#{collection.removesuffix('s')}List",
        "id": f"projects/{project}/{path}",
        **({"items": items} if items else {}),
        **more,
        "selfLink": compute_url(project, path),
    }


def aggregated_list(project: str, zones: Mapping[str, Offer], unreachable: list[str], pager: ListPager) -> Json:
    page, more = pager.take((zone, machine) for zone, region in zones.items() for machine in _machines(region, zone))
    scopes: Json = {}
    for zone, machine in page:
        scope = scopes.setdefault(f"zones/{zone}", {"machineTypes": []})
        scope["machineTypes"].append(_machine_type(project, zone, machine))
    for zone, region in zones.items():
        if pager.is_first and not any(_machines(region, zone)):
            scopes[f"zones/{zone}"] = {"warning": _no_results(f"zones/{zone}")}
    return {
        "kind": "compute#machineTypeAggregatedList",
        "id": f"projects/{project}/aggregated/machineTypes",
        **({"items": scopes} if scopes else {}),
        **more,
        **({"unreachables": [f"zones/{zone}" for zone in unreachable]} if unreachable else {}),
        "selfLink": compute_url(project, "aggregated/machineTypes"),
    }


def _machines(region: Offer, zone: str) -> Iterator[Machine]:
    return (machine for machine in CATALOGUE.values() if region and offers_machine(region, zone, machine))


def _machine_type(project: str, zone: str, machine: Machine) -> Json:
    item: Json = {
        "kind": "compute#machineType",
        "id": compute_id(machine.name),
        "creationTimestamp": _CREATED,
        "name": machine.name,
        "description": f"{machine.cpus} vCPUs, {machine.memory_mib / 1024:g} GB RAM",
        "guestCpus": machine.cpus,
        "memoryMb": machine.memory_mib,
        "maximumPersistentDisks": 16 if machine.shared_cpu else 128,
        "maximumPersistentDisksSizeGb": "3072" if machine.shared_cpu else "263168",
        "zone": zone,
        "selfLink": compute_url(project, f"zones/{zone}/machineTypes/{machine.name}"),
        "isSharedCpu": machine.shared_cpu,
        "architecture": machine.architecture,
    }
    if machine.gpus:
        item["accelerators"] = [{"guestAcceleratorType": machine.gpu_type, "guestAcceleratorCount": machine.cards}]
    if machine.bundled_ssds:
        item["bundledLocalSsds"] = {"defaultInterface": "NVME", "partitionCount": machine.bundled_ssds}
    return item


def _accelerator_type(project: str, zone: str, gpu_type: str) -> Json:
    return {
        "kind": "compute#acceleratorType",
        "id": compute_id(gpu_type),
        "creationTimestamp": _CREATED,
        "name": gpu_type,
        "description": gpu_type.replace("-", " ").upper(),
        "zone": compute_url(project, f"zones/{zone}"),
        "selfLink": compute_url(project, f"zones/{zone}/acceleratorTypes/{gpu_type}"),
        "maximumCardsPerInstance": most_gpus(gpu_type),
    }


def _no_results(scope: str) -> Json:
    return {
        "code": "NO_RESULTS_ON_PAGE",
        "message": f"There are no results for scope '{scope}' on this page.",
        "data": [{"key": "scope", "value": scope}],
    }


def _invalid(field: str, value: str, advice: str) -> HttpError:
    return HttpError(400, f"Invalid value for field '{field}': '{value}'. {advice}")
