"""The marks by which Argo CD, Flux and Helm track an object. They re-create what they track, and prune it."""

from collections.abc import Mapping
from typing import Any

_TOOL_OF_DOMAIN = {
    "argocd.argoproj.io": "Argo CD",
    "kustomize.toolkit.fluxcd.io": "Flux",
    "helm.toolkit.fluxcd.io": "Flux",
    "meta.helm.sh": "Helm",
}
# Argo CD's default until version 3. Others set it too, but to delete a tracked job is to pay for it again.
_INSTANCE_LABEL = "app.kubernetes.io/instance"
_HOOK_ANNOTATIONS = ("helm.sh/hook", "argocd.argoproj.io/hook")


def tool_behind(key: str, value: str) -> str | None:
    """The tool that a label or annotation belongs to."""
    if key == "app.kubernetes.io/managed-by" and value == "Helm":
        return "Helm"
    return "Argo CD" if key == _INSTANCE_LABEL else _TOOL_OF_DOMAIN.get(key.partition("/")[0])


def tracking_mark(metadata: Mapping[str, Any]) -> tuple[str, str] | None:
    """The tool that tracks an object, and the label or annotation that says so."""
    marks = {**(metadata.get("labels") or {}), **(metadata.get("annotations") or {})}
    surest_first = sorted(marks, key=lambda key: (key == _INSTANCE_LABEL, key))
    return next(((tool, key) for key in surest_first if (tool := tool_behind(key, marks[key]))), None)


def is_hook(metadata: Mapping[str, Any]) -> bool:
    """A hook is meant to run at each release or sync."""
    return any(key in (metadata.get("annotations") or ()) for key in _HOOK_ANNOTATIONS)
