"""A class's project: that it exists and is paid for, and its APIs, regions and organisation policies."""

from batchwarden.api import Body
from batchwarden.doctor.check import Check, Result, command, enable, unknown
from batchwarden.doctor.facts import Answer, ClassFacts, NoAnswer, RegionFacts, is_missing

BATCH, COMPUTE = "batch.googleapis.com", "compute.googleapis.com"
SERVICES = (BATCH, COMPUTE, "logging.googleapis.com")
EXTERNAL_ADDRESSES = "compute.vmExternalIpAccess"
TRUSTED_IMAGES = "compute.trustedImageProjects"

_BATCH_IMAGES = "projects/batch-custom-image"


def judge_project(project: str, facts: ClassFacts) -> Check:
    name = "project"
    if isinstance(facts.project, dict) and facts.project.get("state") == "DELETE_REQUESTED":
        return Check(name, Result.FAIL, f"{project} is being deleted.", command("gcloud projects undelete", project))
    if isinstance(facts.project, dict) or isinstance(facts.compute_project, dict):
        return Check(name, Result.PASS, f"{project} exists.")
    # Resource Manager answers 403 both for a missing project and for one that is hidden from the caller.
    if is_missing(facts.compute_project):
        message = f"There is no project {project}. Write the id of one of yours in the class."
        return Check(name, Result.FAIL, message, "gcloud projects list")
    return unknown(name, f"the project {project}", facts.project)


def judge_apis(project: str, facts: ClassFacts) -> Check:
    states = {service: _is_enabled(service, project, facts) for service in SERVICES}
    if disabled := [service for service, state in states.items() if state is False]:
        return Check("apis", Result.FAIL, f"Disabled in {project}: {', '.join(disabled)}.", enable(disabled, project))
    for service, answer in facts.services.items():
        if states[service] is None and isinstance(answer, NoAnswer):
            return unknown("apis", f"whether {service} is enabled", answer)
    return Check("apis", Result.PASS, "The Batch, Compute Engine and Logging APIs are enabled.")


def _is_enabled(service: str, project: str, facts: ClassFacts) -> bool | None:
    if isinstance(listed := facts.services[service], dict):
        return listed.get("state") == "ENABLED"
    # Without Service Usage, the calls to the API itself may tell.
    calls = {BATCH: [region.batch for region in facts.regions.values()], COMPUTE: [facts.compute_project]}
    number = facts.project.get("name", "").removeprefix("projects/") if isinstance(facts.project, dict) else project
    for answer in calls.get(service, ()):
        if isinstance(answer, dict) or answer.disabled_in in (project, number):
            return isinstance(answer, dict)
    return None


def judge_billing(project: str, facts: ClassFacts) -> Check:
    if isinstance(facts.billing, dict) and facts.billing.get("billingEnabled"):
        return Check("billing", Result.PASS, "Billing is enabled.")
    refusal = facts.compute_project.reason if isinstance(facts.compute_project, NoAnswer) else ""
    if isinstance(facts.billing, NoAnswer) and refusal != "BILLING_DISABLED":
        return unknown("billing", "the project's billing", facts.billing)
    fix = command("gcloud billing projects link", project, "--billing-account=ACCOUNT_ID")
    message = f"{project} has no open billing account. `gcloud billing accounts list` shows the ids of yours."
    return Check("billing", Result.FAIL, message, fix)


def judge_region(region: str, facts: RegionFacts, edit_class: str | None) -> Check:
    name = f"region/{region}"
    if _refuses(facts.compute, "region"):
        return Check(name, Result.FAIL, f"There is no region {region}. Correct it in the class.", edit_class)
    if isinstance(facts.batch, dict):
        return Check(name, Result.PASS, f"Batch serves {region}.")
    if facts.batch.reason == "LOCATION_POLICY_VIOLATED" or _refuses(facts.batch, "location"):
        message = f"Batch is not offered to this project in {region}. Correct it in the class, or remove it."
        return Check(name, Result.FAIL, message, edit_class)
    return unknown(name, f"Batch's jobs in {region}", facts.batch)


def _refuses(answer: Answer, field: str) -> bool:
    return isinstance(answer, NoAnswer) and answer.status in (400, 404) and field in answer.message


def judge_org_policy(constraint: str, answer: Answer, project: str) -> Check:
    name = f"policy/{constraint}"
    if isinstance(answer, NoAnswer):
        return unknown(name, f"the organisation policy {constraint}", answer)
    policy = answer.get("listPolicy", {})
    result, message = _external_addresses(policy) if constraint == EXTERNAL_ADDRESSES else _trusted_images(policy)
    if result is not Result.FAIL:
        return Check(name, result, message)
    # Where images are allowed by a list, adding to it changes the least.
    if constraint == TRUSTED_IMAGES and policy.get("allowedValues") and not policy.get("deniedValues"):
        fix = command("gcloud resource-manager org-policies allow", constraint, _BATCH_IMAGES, f"--project={project}")
    else:
        fix = command("gcloud org-policies reset", constraint, f"--project={project}")
    return Check(name, result, message, fix)


def _external_addresses(policy: Body) -> tuple[Result, str]:
    # Its values are the names of VMs, which Batch makes up.
    if policy.get("allValues") == "DENY" or policy.get("allowedValues"):
        return Result.FAIL, (
            "Batch's VMs may not have external addresses. Set externalIP: false in the class, "
            "or have an administrator exempt the project."
        )
    return Result.PASS, "VMs may have external addresses."


def _trusted_images(policy: Body) -> tuple[Result, str]:
    allowed, denied = (
        [value.removeprefix("is:") for value in policy.get(key, ())] for key in ("allowedValues", "deniedValues")
    )
    is_denied = policy.get("allValues") == "DENY" or _BATCH_IMAGES in denied
    is_left_out = bool(allowed) and _BATCH_IMAGES not in allowed
    if not is_denied and is_left_out and any(value.startswith("under:") for value in allowed):
        return Result.UNKNOWN, f"Images are allowed by folder or organisation, which may not cover {_BATCH_IMAGES}."
    if is_denied or is_left_out:
        return Result.FAIL, f"VMs may not boot from Batch's images, which are in {_BATCH_IMAGES}."
    return Result.PASS, "VMs may boot from Batch's images."
