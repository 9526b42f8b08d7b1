"""The checks of one class, in order. What depends on a failed check is left out, so that a fault shows once."""

from collections.abc import Iterator
from dataclasses import replace

from batchwarden.doctor import access, network, project
from batchwarden.doctor.check import Check, Result
from batchwarden.doctor.facts import ClassFacts, Identities, NoAnswer, is_missing
from batchwarden.doctor.quotas import judge_quotas
from batchwarden.policy.admission.classes import JobClass
from batchwarden.policy.admission.terms import fault_in_defaults

_SIGN_IN = "gcloud auth application-default login"


def judge_credentials(who: Identities | NoAnswer, *, is_emulator: bool, claims_operator: bool) -> Check:
    name = "credentials"
    if isinstance(who, NoAnswer):
        if claims_operator:
            return Check(name, Result.FAIL, f"The operator has no usable Google credentials: {who.message}")
        return Check(name, Result.UNKNOWN, f"There are no usable Google credentials here: {who.message}", _SIGN_IN)
    source = "the emulator" if is_emulator else "Google with application default credentials"
    used = f"Called {source}{f', as {who.caller}' if who.caller else ''}."
    if who.caller_is_operator:
        return Check(name, Result.PASS, f"{used} The operator is taken to call in the same way.")
    about = f" The operator is taken to be {who.operator}; whether its pods can sign in as that is not tested here."
    return Check(name, Result.PASS, used + (about if who.operator else ""))


def examine(
    job_class: JobClass, who: Identities, facts: ClassFacts | NoAnswer, edit_class: str | None, readiness: Check | None
) -> list[Check]:
    """`facts` is the refusal if there was no token for the account that the class impersonates."""
    if isinstance(facts, NoAnswer):
        checks = [access.judge_token(job_class.spec.impersonate or "", who, facts)]
    else:
        checks = list(_checks(job_class, who, facts, edit_class))
    if fault := fault_in_defaults(job_class.spec):
        checks.append(Check("defaults", Result.FAIL, fault, edit_class))
    if readiness and all(check.result is not Result.FAIL for check in checks):
        checks.append(readiness)
    return [replace(check, name=f"{job_class.name}/{check.name}") for check in checks]


def _checks(job_class: JobClass, who: Identities, facts: ClassFacts, edit_class: str | None) -> Iterator[Check]:
    spec, evidence = job_class.spec, facts.evidence
    yield (exists := project.judge_project(spec.project, facts))
    if exists.result is Result.FAIL:
        return
    yield project.judge_apis(spec.project, facts)
    yield project.judge_billing(spec.project, facts)
    if spec.impersonate and who.caller_is_operator:
        yield Check("impersonation", Result.PASS, f"This class's calls were made as {spec.impersonate}.")
    elif spec.impersonate:
        yield access.judge_requirement(access.impersonation(spec.impersonate, who), evidence)
    yield access.judge_vm_account(spec.service_account, facts.vm_account)
    for need in access.requirements(job_class, who, facts.project, has_vm_account=access.is_usable(facts.vm_account)):
        yield access.judge_requirement(need, evidence)
    for constraint, answer in facts.org_policies.items():
        yield project.judge_org_policy(constraint, answer, spec.project)
    yield from _regional_checks(job_class, facts, edit_class)


def _regional_checks(job_class: JobClass, facts: ClassFacts, edit_class: str | None) -> Iterator[Check]:
    yield network.judge_network(network.network_path(job_class), facts.network)
    quotas = {}
    for region, found in facts.regions.items():
        yield (served := project.judge_region(region, found, edit_class))
        if served.result is not Result.FAIL:
            quotas[region] = facts.quotas[region]
            if not is_missing(facts.network):
                yield from network.judge_subnetwork(job_class, region, found, edit_class)
    if quotas:
        yield judge_quotas(job_class, quotas, edit_class)
