"""Google Cloud's regions as of this release, for messages and to spare a call. Batch has the last word on each."""

from batchwarden.files.problems import nearest

WITHOUT_BATCH = frozenset({"africa-south1", "europe-north2", "northamerica-south1"})
_NUMBERS = {
    "asia-east": (1, 2),
    "asia-northeast": (1, 2, 3),
    "asia-south": (1, 2),
    "asia-southeast": (1, 2),
    "australia-southeast": (1, 2),
    "europe-central": (2,),
    "europe-north": (1,),
    "europe-southwest": (1,),
    "europe-west": (1, 2, 3, 4, 6, 8, 9, 10, 12),
    "me-central": (1, 2),
    "me-west": (1,),
    "northamerica-northeast": (1, 2),
    "southamerica-east": (1,),
    "southamerica-west": (1,),
    "us-central": (1,),
    "us-east": (1, 4, 5),
    "us-south": (1,),
    "us-west": (1, 2, 3, 4),
}
WITH_BATCH = [f"{area}{number}" for area, numbers in _NUMBERS.items() for number in numbers]


def is_known(region: str) -> bool:
    return region in WITHOUT_BATCH or region in WITH_BATCH


def likely_meant(region: str) -> str | None:
    """For a name that isn't known."""
    if is_known(region):
        return None
    # By likeness alone, us-esat4 is as near to us-west4 as to us-east4.
    same_letters = [name for name in WITH_BATCH if sorted(name) == sorted(region)]
    return nearest(region, same_letters or WITH_BATCH, cutoff=0.8)


def describe_refused(region: str) -> str:
    """For a region that Batch has refused. It answers alike for one that it doesn't serve and for a misspelling."""
    if region in WITHOUT_BATCH:
        return f"Batch is not available in {region}."
    if region in WITH_BATCH:
        return f"Batch is not available to this project in {region}."
    meant = likely_meant(region)
    return f"Batch has no region named {region}" + (f"; did you mean {meant}?" if meant else ".")
