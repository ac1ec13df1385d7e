"""A study on its way from the machine that has its files to the cluster that runs it."""

import os
import socket

from pydantic import BaseModel

from mnnstudy.cluster.fitness import CODE_REMEDY, unseen_store
from mnnstudy.errors import UserError
from mnnstudy.search.storage import DATABASE_VARIABLE
from mnnstudy.spec.study import StudySpec
from mnnstudy.store.source import package_version
from mnnstudy.store.store import Store
from mnnstudy.study.sources import Known

# A job takes these from its node. They may hold passwords, and hosts have other names there.
SERVICE_VARIABLES = ("MLFLOW_TRACKING_URI", DATABASE_VARIABLE)


class Submission(BaseModel):
    spec: StudySpec
    known: Known
    variables: list[str]  # those of `SERVICE_VARIABLES` that the submitting machine had set


def received(store: str, name: str, ticket: str, version: str) -> Submission:
    """In the job: the submission, if this node can run it as it was meant."""
    node = socket.gethostname()
    if version != package_version():
        problem = f"its mnnstudy is {package_version()}, and the submitted one {version}."
        raise UserError(f"{node}: {problem} {CODE_REMEDY}")
    try:
        file = Store.open(store).study(name).submission(ticket)
        submission = Submission.model_validate_json(file.read_bytes())
    except FileNotFoundError:
        raise UserError(f"{node}: {unseen_store(store)}") from None
    except UserError as error:
        raise UserError(f"{node}: {error}") from None
    for variable in submission.variables:
        if not os.environ.get(variable):
            raise UserError(
                f"{node}: {variable} is not set there, though it is where the study was submitted."
                " Set it where the head's Ray starts."
            )
    return submission
