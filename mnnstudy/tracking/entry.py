"""What MLflow is to be told of one run. Nothing here imports MLflow."""

import json
from dataclasses import dataclass

from mnnstudy.analysis.view import arm_of, run_name, trial_label
from mnnstudy.spec.digest import digest
from mnnstudy.store.records import Role, RunRecord
from mnnstudy.tracking import names


@dataclass(frozen=True)
class Entry:
    """A run, with its trial's roles by their place in the study."""

    run: RunRecord
    roles: dict[int, Role]

    @property
    def name(self) -> str:
        return run_name(self.run, list(self.roles.values()))[:250]

    @property
    def version(self) -> str:
        return digest(self.tags, self.run.metrics)

    @property
    def tags(self) -> dict[str, str]:
        run, roles = self.run, list(self.roles.values())
        return {
            "state": run.state,
            "reason": run.reason or "",
            "trial": trial_label(run, roles)[:250],
            "trial_id": run.trial,
            "design": ",".join(dict.fromkeys(role.design for role in roles)),
            "arm": arm_of(roles) or "",
            "data": run.data,
            "code": run.code,
            names.DETAILS_TAG: json.dumps(not run.is_open),
            names.RUN_TAG: run.id,
            names.STAGES_TAG: " ".join(run.stages),
            names.ROLES_TAG: json.dumps(
                {place: role.model_dump() for place, role in self.roles.items()}
            ),
        }
