"""The names under which a study's records stand in MLflow, beyond settings and metrics."""

STUDY_TAG = "mnnstudy.study"  # on the experiment: its objectives and seeds, as JSON
ID_TAG = "mnnstudy.id"  # on the experiment: the id in the study's manifest
RUN_TAG = "mnnstudy.run"  # the run's id in the store
ROLES_TAG = "mnnstudy.roles"  # JSON: each role of the run's trial, with its place in the study
STAGES_TAG = "mnnstudy.stages"
MODULES_TAG = "mnnstudy.modules"  # JSON: the hash of each module that its stages ran
WRITTEN_TAG = "mnnstudy.written"  # a hash of what was last written in full
DETAILS_TAG = "mnnstudy.details"  # "true" while the details file is up to date

SUMMARY_TAG = "mnnstudy.summary"  # marks the summary run
FILE_TAG = "mnnstudy.file."  # on the summary run, with a file's name: a hash of its content

WHOLE_RUN = "run"  # in place of a stage's name, for curves that go on from one stage to the next

HIERARCHY_FILE = "hierarchy/hierarchy.json"
HISTORY_FILE = "hierarchy/history.json"
GROUPS_FILE = "hierarchy/groups.csv"
MAP_FILE = "hierarchy/map.svg"
DETAILS_FILE = "details.json"  # all that the dashboard reads of a run, so that one request gets it

STUDY_FILE = "study.yaml"
DASHBOARD_FILE = "dashboard.html"
SAMPLES_FOLDER = "classes"


def samples_file(fingerprint: str) -> str:
    return f"{SAMPLES_FOLDER}/{fingerprint}.png"
