"""The entries that every manifest and checkpoint holds, whatever the form of its hints."""

from typing import Any

from leap_app.endpoint.connect import precision_of
from leap_app.storage import migrate
from leap_app.tuning.plan import Plan
from leap_core.cloud.meter import Meter
from leap_core.models.loading import model_revision


def describe_run(
    plan: Plan, meter: Meter, method_version: int, models: dict[str, str]
) -> dict[str, Any]:
    """Describe what a run was given. `models` names the local models, by their role."""
    return {
        "hints": plan.hints,
        "method_version": method_version,
        "chat_version": migrate.CHAT_VERSION,
        "strips_markup": True,
        "settings": plan.settings,
        "budget": plan.options.budget,
        "models": models,
        "revisions": {role: model_revision(name) for role, name in models.items()},
        "cloud_precision": precision_of(meter.cloud),
        "served_model": meter.served_model,
        "inputs": plan.inputs,
        "label": plan.label,
        "task": plan.task.stored(),
        "marks": plan.fingerprints,
        "pile": " ".join(plan.pool_fingerprints),
    }
