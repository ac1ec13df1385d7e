"""The study files and page layouts that come with the package."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the two folders inside the package, a checkout beside it.
_ROOT = PACKAGE if (PACKAGE / "studies").is_dir() else PACKAGE.parent

STUDIES = {path.stem: path for path in sorted((_ROOT / "studies").glob("*.yaml"))}
SCHEMA = _ROOT / "studies" / "study.schema.json"
LAYOUTS = {path.stem: path for path in sorted((_ROOT / "dashboards").glob("*.yaml"))}
