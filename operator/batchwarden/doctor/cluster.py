"""The cluster's part: its CRDs, a leader, and which Google account the operator has."""

from collections.abc import Sequence
from datetime import datetime

from batchwarden.api import Body
from batchwarden.doctor.check import Check, Result, command

_NAMED_AT_MOST = 5
_GOOGLE_ACCOUNT = "iam.gke.io/gcp-service-account"


def judge_crds(lacking: Sequence[str], kubectl: str) -> Check:
    if not lacking:
        return Check("crds", Result.PASS, "The CRDs have every field of this version.")
    more = f" and {len(lacking) - _NAMED_AT_MOST} more" if len(lacking) > _NAMED_AT_MOST else ""
    message = (
        f"The cluster lacks {', '.join(lacking[:_NAMED_AT_MOST])}{more}. "
        "If Helm manages the CRDs, install or upgrade the chart of this version in place of this command."
    )
    fix = f"batchwarden crds | {kubectl} apply --server-side --force-conflicts -f -"
    return Check("crds", Result.FAIL, message, fix)


def held_leases(leases: Sequence[Body]) -> dict[str, Body]:
    """The specs of those that are an operator's and name a holder, by namespace and name."""
    return {
        f"{lease['metadata']['namespace']}/{lease['metadata']['name']}": lease["spec"]
        for lease in leases
        if lease["metadata"]["name"].startswith("batchwarden-") and lease.get("spec", {}).get("holderIdentity")
    }


def is_fresh(spec: Body, now: datetime) -> bool:
    renewed = spec.get("renewTime")
    age = abs((now - datetime.fromisoformat(renewed)).total_seconds()) if renewed else None
    return age is not None and age <= spec.get("leaseDurationSeconds", 0)


def judge_leader(earlier: dict[str, Body], later: dict[str, Body], now: datetime, kubectl: str) -> Check:
    """A Lease that changed between two readings has a leader, whatever its clock says."""
    leaders = [
        f"{spec['holderIdentity'].partition('_')[0]} holds the Lease {name}"
        for name, spec in later.items()
        if is_fresh(spec, now) or spec != earlier.get(name)
    ]
    if leaders:
        return Check("leader", Result.PASS, f"{'; '.join(leaders)}.")
    state = f"The Lease {', '.join(later)} has expired" if later else "No replica holds a Lease"
    message = f"{state}, so no job is started or followed. Install the operator, or see why its pods don't run."
    fix = f"{kubectl} describe pods --all-namespaces --selector=app.kubernetes.io/name=batchwarden"
    return Check("leader", Result.FAIL, message, fix)


def judge_readiness(job_class: Body, kubectl: str) -> Check:
    """What the operator last found with its own credentials, which may be all that shows whether it has any."""
    metadata, status = job_class["metadata"], job_class.get("status", {})
    name = "ready"
    ready: Body = next((entry for entry in status.get("conditions", ()) if entry["type"] == "Ready"), {})
    if status.get("observedGeneration") != metadata.get("generation") or ready.get("reason") in (None, "Unverified"):
        return Check(name, Result.UNKNOWN, "The operator has not yet had an answer from Batch for this class.")
    if ready["status"] == "True":
        return Check(name, Result.PASS, "The operator reaches Batch with its own credentials.")
    message = f"At its last check, the operator found {ready['reason']}: {ready.get('message', '')}"
    # The other checks would have met any other fault themselves, so it has probably been mended since.
    result = Result.FAIL if ready["reason"] in ("Unauthenticated", "InvalidSpec") else Result.WARN
    return Check(name, result, message, command(f"{kubectl} describe batchjobclass", metadata["name"]))


def operator_account(service_accounts: Sequence[Body]) -> str | None:
    """From the annotation for Workload Identity, if all of the operator's ServiceAccounts agree."""
    emails = {account["metadata"].get("annotations", {}).get(_GOOGLE_ACCOUNT) for account in service_accounts}
    return emails.pop() if len(emails) == 1 else None
