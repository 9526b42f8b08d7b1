"""`suspend` and `resume`, beside whatever applies the object."""

import json

from batchwarden.api import Body

# Flux takes back the fields of any manager whose name starts with "kubectl".
FIELD_MANAGER = "batchwarden-cli"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def appliers_of_suspend(body: Body) -> list[str]:
    """Those whose manifest sets `spec.suspend`, and who will set it again."""
    metadata = body["metadata"]
    managers = [
        entry["manager"]
        for entry in metadata.get("managedFields", ())
        if entry["operation"] == "Apply" and "f:suspend" in entry.get("fieldsV1", {}).get("f:spec", {})
    ]
    try:
        is_in_last_applied = "suspend" in json.loads(metadata["annotations"][LAST_APPLIED])["spec"]
    except (KeyError, TypeError, ValueError):
        is_in_last_applied = False
    return managers or (["kubectl apply"] if is_in_last_applied else [])


def suspension_patch(body: Body, suspend: bool) -> Body:
    """Resuming takes the field away if it can: a `false` of ours would conflict with a later manifest's `true`."""
    return {"spec": {"suspend": suspend or (False if appliers_of_suspend(body) else None)}}
