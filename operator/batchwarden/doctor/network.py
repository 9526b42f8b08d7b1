"""Whether a class's VMs have a subnetwork, and a way from it to Google and the internet."""

from collections.abc import Iterator

from batchwarden.api import Body
from batchwarden.doctor.check import Check, Result, all_of, command, unknown
from batchwarden.doctor.facts import Answer, NoAnswer, RegionFacts, is_missing
from batchwarden.policy.admission.classes import JobClass

_EVERY_SUBNETWORK = ("ALL_SUBNETWORKS_ALL_IP_RANGES", "ALL_SUBNETWORKS_ALL_PRIMARY_IP_RANGES")
_PRIMARY_RANGE = {"ALL_IP_RANGES", "PRIMARY_IP_RANGE"}


def network_path(job_class: JobClass) -> str:
    named = job_class.settings_in(job_class.regions[0]).network
    return named or f"projects/{job_class.spec.project}/global/networks/default"


def subnetwork_path(job_class: JobClass, region: str, network: Answer) -> str:
    """Where the class names none, it is the network's own in that region, and of several the one with its name."""
    if named := job_class.settings_in(region).subnetwork:
        return named
    listed = network.get("subnetworks", ()) if isinstance(network, dict) else ()
    by_its_name = network_path(job_class).replace("/global/networks/", f"/regions/{region}/subnetworks/")
    in_region = [_path(url) for url in listed if f"/regions/{region}/" in url]
    return in_region[0] if in_region and by_its_name not in in_region else by_its_name


def judge_network(path: str, network: Answer) -> Check:
    project, name = _project(path), _name(path)
    if is_missing(network):
        fix = command("gcloud compute networks create", name, "--subnet-mode=auto", f"--project={project}")
        message = f"{project} has no network {name}. Give the class another network and its subnetworks, or create it."
        return Check("network", Result.FAIL, message, fix)
    if isinstance(network, NoAnswer):
        return unknown("network", path, network)
    return Check("network", Result.PASS, f"{path} exists.")


def judge_subnetwork(job_class: JobClass, region: str, facts: RegionFacts, edit_class: str | None) -> Iterator[Check]:
    """And the route from it, unless there is no subnetwork to speak of."""
    name, path, subnetwork = f"subnetwork/{region}", facts.subnetwork_path, facts.subnetwork
    network = network_path(job_class)
    if is_missing(subnetwork):
        flags = *_place(path), f"--network={_name(network)}", "--range=RANGE"
        fix = command("gcloud compute networks subnets create", _name(path), *flags)
        message = f"There is no {path}. Name another in the class, or create it with a free range, such as 10.8.0.0/20."
        yield Check(name, Result.FAIL, message, fix)
    elif isinstance(subnetwork, NoAnswer):
        yield unknown(name, path, subnetwork)
    elif (actual := _path(subnetwork.get("network", network))) != network:
        yield Check(name, Result.FAIL, f"{path} is in {actual}, but the class's network is {network}.", edit_class)
    else:
        yield _judge_addresses(name, path, subnetwork)
        yield _judge_route(f"route/{region}", job_class, facts, subnetwork)


def _judge_addresses(name: str, path: str, subnetwork: Body) -> Check:
    ranges = subnetwork.get("utilizationDetails", {}).get("ipv4Utilizations", ())
    if not any(int(entry.get("totalFreeIp", 0)) == 0 for entry in ranges if not entry.get("rangeName")):
        return Check(name, Result.PASS, f"{path} exists.")
    prefix = int(subnetwork.get("ipCidrRange", "/20").rpartition("/")[2])
    words = "gcloud compute networks subnets expand-ip-range"
    fix = command(words, _name(path), *_place(path), f"--prefix-length={prefix - 1}")
    return Check(name, Result.FAIL, f"{path} has no free address.", fix)


def _judge_route(name: str, job_class: JobClass, facts: RegionFacts, subnetwork: Body) -> Check:
    path, has_private_access = facts.subnetwork_path, subnetwork.get("privateIpGoogleAccess")
    if job_class.spec.external_ip:
        return Check(name, Result.PASS, "VMs have external addresses, for Google and the internet.")
    if isinstance(facts.routers, NoAnswer):
        need = "the internet" if has_private_access else "Google or the internet"
        return unknown(name, f"Cloud NAT, without which VMs can't reach {need}", facts.routers)
    routers = [r for r in facts.routers.get("items", ()) if r.get("network") == subnetwork.get("network")]
    if any(_covers(nat, path) for router in routers for nat in router.get("nats", ())):
        return Check(name, Result.PASS, "VMs reach Google and the internet through Cloud NAT.")
    if has_private_access:
        message = (
            "VMs reach Google through Private Google Access, but there is no Cloud NAT. "
            "Images and packages from outside Google can't be fetched. Nor can Debian's GPU drivers, so a job with "
            "GPUs fails if it is a gang, runs a script on the VM or mounts bundled SSDs."
        )
        return Check(name, Result.WARN, message, _create_nat(path, _name(network_path(job_class))))
    words = "gcloud compute networks subnets update"
    fix = command(words, _name(path), *_place(path), "--enable-private-ip-google-access")
    message = f"VMs can't reach Batch: they have no external address, and {path} has no Private Google Access or NAT."
    return Check(name, Result.FAIL, message, fix)


def _covers(nat: Body, subnetwork: str) -> bool:
    if nat.get("type", "PUBLIC") != "PUBLIC":
        return False
    if nat.get("endpointTypes") and "ENDPOINT_TYPE_VM" not in nat["endpointTypes"]:
        return False
    return nat.get("sourceSubnetworkIpRangesToNat") in _EVERY_SUBNETWORK or any(
        _path(entry.get("name", "")) == subnetwork and _PRIMARY_RANGE & set(entry.get("sourceIpRangesToNat", ()))
        for entry in nat.get("subnetworks", ())
    )


def _create_nat(subnetwork: str, network: str) -> str | None:
    """For this subnetwork alone, so that no other VM gains a way out."""
    name, place = f"{_name(subnetwork)[:59]}-nat", _place(subnetwork)
    scope = f"--nat-custom-subnet-ip-ranges={_name(subnetwork)}", "--auto-allocate-nat-external-ips"
    router = command("gcloud compute routers create", name, *place, f"--network={network}")
    return all_of([router, command("gcloud compute routers nats create", name, *place, f"--router={name}", *scope)])


def _path(url: str) -> str:
    return url[max(url.find("projects/"), 0) :]


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _project(path: str) -> str:
    return path.split("/")[1]


def _place(subnetwork: str) -> tuple[str, str]:
    return f"--project={_project(subnetwork)}", f"--region={subnetwork.split('/')[3]}"
