"""How long Batch lets a job run."""

from datetime import timedelta

from batchwarden.api.candidate import Candidate
from batchwarden.api.machine_choice import NO_RESERVATION
from batchwarden.api.vocabulary import Provisioning
from batchwarden.machines.series import series_of


def run_limit(candidate: Candidate) -> timedelta:
    # Batch queues an unreserved Standard A3 as it does Flex-start.
    is_unreserved = candidate.provisioning is Provisioning.STANDARD and candidate.reservation == NO_RESERVATION
    is_queued_a3 = is_unreserved and series_of(candidate.machine_type or "") == "a3"
    return timedelta(days=7 if candidate.provisioning is Provisioning.FLEX_START or is_queued_a3 else 14)
