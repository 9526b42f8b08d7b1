"""What to say when no VM reports to Batch. Its status names no cause, and two faults of set-up are the usual ones."""

from datetime import datetime, timedelta

from batchwarden.api.units import format_duration
from batchwarden.policy.deadlines import timestamp
from batchwarden.policy.diagnosis.reports import VmSetup

# A VM usually takes a task within three minutes, and Batch may give up on it after 18.
LONG_SILENCE = timedelta(minutes=10)

_ROUTES = "Private Google Access or Cloud NAT"


def describe_silence(since: datetime, length: timedelta, setup: VmSetup, *, has_vm: bool) -> str:
    story = f"The job has been SCHEDULED with no event for over {format_duration(length)}, since {timestamp(since)}."
    if has_vm:
        route = "" if setup.has_external_address else f" With no external address, that takes {_ROUTES}."
        return f"{story} A VM has taken a task, and may still be downloading an image or GPU drivers.{route}"
    if setup.is_flex_start:
        return f"{story} That is usual with Flex-start, which waits until Google has the machines."
    return f"{story} {likely_faults(setup)}"


def likely_faults(setup: VmSetup) -> str:
    story = f"Most likely {setup.account or 'the service account of its VMs'} lacks roles/batch.agentReporter"
    if setup.has_external_address:
        story += ", or a firewall keeps the VMs from Google's APIs."
    elif setup.has_external_address is None:
        story += f", or the VMs have no route to Google: with no external address, they need {_ROUTES}."
    else:
        story += f", or the VMs, which have no external address, lack {_ROUTES}."
    return f"{story} To check, run `batchwarden doctor --class {setup.class_name}`." if setup.class_name else story


def milestones(length: timedelta) -> tuple[timedelta, timedelta]:
    """The last and the next length that a status shows: 10m, 30m, 1h, 2h, 4h and so on. Each costs a write."""
    last, following = LONG_SILENCE, timedelta(minutes=30)
    while following <= length:
        last, following = following, following * 2
    return last, following
