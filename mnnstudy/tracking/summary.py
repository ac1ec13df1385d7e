"""The summary run: it holds what belongs to a whole study, and no metrics."""

import tempfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from mlflow import MlflowClient
from mlflow.entities import Run

from mnnstudy.tracking import names
from mnnstudy.tracking.experiments import has_lost


def find_summary(client: MlflowClient, experiment: str) -> Run | None:
    found = client.search_runs([experiment], f"tags.`{names.SUMMARY_TAG}` = 'true'", max_results=1)
    return found[0] if found else None


def version_of(summary: Run, file: str) -> str | None:
    return None if has_lost(summary, file) else summary.data.tags.get(names.FILE_TAG + file)


class Summary:
    """Only the holder of the study's lock may make one."""

    def __init__(self, client: MlflowClient, experiment: str) -> None:
        self._client = client
        run = find_summary(client, experiment) or client.create_run(
            experiment, tags={names.SUMMARY_TAG: "true", "design": "summary"}, run_name="summary"
        )
        self._id, self._run = run.info.run_id, run
        if run.info.status != "FINISHED":  # at once, so that no crash leaves it running
            client.set_terminated(self._id)

    def holds(self, name: str, version: str) -> bool:
        return version_of(self._run, name) == version

    def put(self, name: str, version: str, content: Callable[[], bytes]) -> None:
        """Write the file, unless this version of it is there."""
        if not self.holds(name, version):
            log_files(self._client, self._id, {name: content()})
            self._client.set_tag(self._id, names.FILE_TAG + name, version)
            self._run.data.tags[names.FILE_TAG + name] = version


def log_files(client: MlflowClient, run: str, files: dict[str, bytes]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            path = Path(folder, PurePosixPath(name))
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content)
        client.log_artifacts(run, folder)
