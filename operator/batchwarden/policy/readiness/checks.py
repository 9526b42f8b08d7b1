"""What a class's spec, and Batch's answer in each of its regions, show to be wrong with it."""

from collections.abc import Iterator, Mapping

from batchwarden.api.class_status import ClassFault, ClassReason, InstallationStatus
from batchwarden.api.job_class import NETWORK_IS_COMPLETE, BatchJobClassSpec
from batchwarden.policy.admission.regions import describe_refused, is_known
from batchwarden.policy.admission.terms import fault_in_defaults
from batchwarden.policy.diagnosis.observation import CallFailure, FailureKind

Answers = Mapping[str, CallFailure | None]
"""By region, where Batch gave a definite answer. None is a success."""


def is_definite(answer: CallFailure | None) -> bool:
    return answer is None or answer.kind is not FailureKind.TRANSIENT


def assess(
    installation: str,
    generation: int,
    spec: BatchJobClassSpec | str,
    answers: Answers,
    earlier: InstallationStatus | None,
) -> InstallationStatus:
    """`spec` is the error, for a class that can't be read. Where there is no answer, the earlier one stands."""
    entry = InstallationStatus(name=installation, observed_generation=generation)
    entry.faults = [ClassFault(reason=ClassReason.INVALID_SPEC, message=text) for text in _faults_in_spec(spec)]
    if isinstance(spec, str):
        return entry

    # A fault of the whole project shows in every region, and is listed once.
    checks_by_fault: dict[tuple[str, str], list[str]] = {}
    for region in (region.name for region in spec.regions):
        check = f"{spec.project}/{region}" + (f" as {spec.impersonate}" if spec.impersonate else "")
        if failure := answers.get(region):
            checks_by_fault.setdefault(_explain(failure, spec, region), []).append(check)
        elif region in answers:
            continue
        elif old := next((fault for fault in (earlier.faults if earlier else ()) if check in fault.checks), None):
            checks_by_fault.setdefault((old.reason, old.message), []).append(check)
        elif not earlier or earlier.observed_generation != generation or region in earlier.unanswered:
            entry.unanswered.append(region)
    entry.faults += [
        ClassFault(reason=reason, message=message, checks=checks)
        for (reason, message), checks in checks_by_fault.items()
    ]
    return entry


def _faults_in_spec(spec: BatchJobClassSpec | str) -> Iterator[str]:
    if isinstance(spec, str):
        yield f"Correct {spec}."
        return
    if not NETWORK_IS_COMPLETE.holds(spec):
        yield f"{NETWORK_IS_COMPLETE.message}."
    if fault := fault_in_defaults(spec):
        yield fault


def _explain(failure: CallFailure, spec: BatchJobClassSpec, region: str) -> tuple[str, str]:
    """Google's own words are left out: an id or a time in them would have the status written at every check."""
    project, said = spec.project, failure.message.lower()
    is_about_region = failure.kind is FailureKind.REJECTED and ("location" in said or region in said)
    if failure.refuses_region or is_about_region:
        reason = ClassReason.REGION_WITHOUT_BATCH if is_known(region) else ClassReason.REGION_NOT_FOUND
        return reason, f"{describe_refused(region)} Replace it in spec.regions."
    if failure.kind is FailureKind.UNAUTHENTICATED:
        return _explain_credentials(failure, spec)
    if failure.reason == "SERVICE_DISABLED" or "or it is disabled" in said:
        command = f"gcloud services enable batch.googleapis.com --project {project}"
        return ClassReason.API_DISABLED, f"The Batch API is disabled in project {project}. Run: {command}"
    if failure.reason == "BILLING_DISABLED":
        command = f"gcloud billing projects link {project} --billing-account ACCOUNT_ID"
        return ClassReason.BILLING_DISABLED, f"Billing is disabled for project {project}. Run: {command}"
    is_about_project = failure.reason == "CONSUMER_INVALID" or "denied on resource project" in said
    if is_about_project or failure.code in ("NOT_FOUND", "INVALID_ARGUMENT"):
        return ClassReason.PROJECT_NOT_FOUND, f"Google finds no project {project}. Write its id in spec.project."
    member = spec.impersonate or "OPERATOR_ACCOUNT"
    return ClassReason.ACCESS_DENIED, (
        f"Batch won't list the jobs of project {project} for {spec.impersonate or 'the operator'} "
        f"({failure.reason or failure.code}). If spec.project is right, run: "
        f"gcloud projects add-iam-policy-binding {project} --member serviceAccount:{member} "
        "--role roles/batch.jobsEditor"
    )


def _explain_credentials(failure: CallFailure, spec: BatchJobClassSpec) -> tuple[str, str]:
    if spec.impersonate and failure.code != "UNAUTHENTICATED":  # it never reached Batch
        return ClassReason.IMPERSONATION_DENIED, (
            f"The operator may not act as {spec.impersonate}. If spec.impersonate is right, run: "
            f"gcloud iam service-accounts add-iam-policy-binding {spec.impersonate} "
            "--member serviceAccount:OPERATOR_ACCOUNT --role roles/iam.serviceAccountTokenCreator"
        )
    return ClassReason.UNAUTHENTICATED, (
        "The operator has no credentials that Google accepts. Check its Workload Identity binding, "
        "and the chart's google.serviceAccount or google.credentialsSecret."
    )
