"""The settings of a Batch job that belong to a class: project, identity, regions and network."""

import re

from batchwarden.api.job_class import Network, ServiceAccount, Subnetwork
from batchwarden.api.machine_choice import region_of
from batchwarden.api.names import Region
from batchwarden.offline.importing.fields import Field
from batchwarden.offline.importing.job import Json, SourceJob, given

_NO_PROJECT = "your-project"
_BATCH_REGION = "us-central1"


def import_class(job: SourceJob, project: str | None, region: str | None, namespace: str) -> Json:
    """`project` and `region` are where the job was submitted, if that is known."""
    account = job.allocation["serviceAccount"]["email"]
    interface = job.allocation["network"]["networkInterfaces"][0]
    email, subnetwork = account.take_as(ServiceAccount), _resource(interface["subnetwork"], Subnetwork)

    if not project:
        match = re.search(r"@([a-z][-a-z0-9]*)\.iam\.", email or "")
        project = match[1] if match else _NO_PROJECT
        job.note(job.root, f"the file names no project, so the class has {project}; give --project")
    if not email:
        email = f"your-service-account@{project.rpartition(':')[2]}.iam.gserviceaccount.com"
        job.note(account, "a class must name the VMs' service account; replace your-service-account")
    regions = _allowed_regions(job) or re.findall("regions/([^/]+)/", subnetwork or "") or [region or _BATCH_REGION]
    if regions == [_BATCH_REGION] and not (region or subnetwork or job.allocation["location"]):
        job.note(job.root, f"the file names no region, so the class has {_BATCH_REGION}; give --location")
    spec = given(
        namespaces=[namespace],
        project=project,
        serviceAccount=email,
        regions=[given(name=name, subnetwork=subnetwork) for name in regions],
        network=_resource(interface["network"], Network),
    )
    return spec | ({"externalIP": False} if interface["noExternalIpAddress"].take() else {})


def _allowed_regions(job: SourceJob) -> list[str]:
    regions = []
    for place in job.allocation["location"]["allowedLocations"]:
        kind, _, name = place.value.partition("/")
        if kind == "regions":
            regions.append(place.take_as(Region, name))
        elif place.is_taken:  # import_machine took it as a zone
            regions.append(region_of(name))
    return [region for region in dict.fromkeys(regions) if region]


def _resource(link: Field, kind: object) -> str | None:
    path: str | None = link.take_as(kind, re.sub("^https://[^/]+/compute/[^/]+/", "", link.value)) if link else None
    return path
