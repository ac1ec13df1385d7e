"""The names under which a study's records stand in MLflow, beyond settings and metrics."""

STUDY_TAG = "mnnstudy.study"  # on the experiment: its objectives and seeds, as JSON
RUN_TAG = "mnnstudy.run"  # the run's id in the store
ROLES_TAG = "mnnstudy.roles"  # JSON: each role of the run's trial, with its place in the study
STAGES_TAG = "mnnstudy.stages"
WRITTEN_TAG = "mnnstudy.written"  # a hash of what was last written in full

HIERARCHY_FILE = "hierarchy/hierarchy.json"
HISTORY_FILE = "hierarchy/history.json"
