"""The commands that free, remove and rename what a store holds."""

import shlex
import sys
from typing import Annotated

import typer

import mnnstudy
from mnnstudy.cli.options import Overrides, Stored, StorePath, Studies
from mnnstudy.isolation import NOTES
from mnnstudy.text import printable

app = typer.Typer()

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Delete without asking.")]


@app.command()
def gc(studies: Studies = None, store: StorePath = None, yes: Yes = False) -> None:
    """Free the weights of all but the best trials. Results stay."""
    from mnnstudy.cli.summaries import garbage_lines

    found = mnnstudy.gc(*studies or (), store=store)
    typer.echo(garbage_lines(found))
    if found and _is_confirmed(yes):
        NOTES.disabled = True  # they have been shown
        # A study may have begun to need some of it while the question stood.
        for garbage in set(found) & set(mnnstudy.gc(*studies or (), store=store)):
            garbage.delete()
        typer.echo("Deleted.", err=True)


@app.command()
def rm(
    study: Stored, overrides: Overrides = None, store: StorePath = None, yes: Yes = False
) -> None:
    """Remove a study from the store, Optuna and MLflow. Stages that others use stay."""
    from mnnstudy.cli.summaries import removal_lines

    typer.echo(removal_lines(mnnstudy.rm(study, *overrides or (), store=store)))
    if _is_confirmed(yes):
        mnnstudy.rm(study, *overrides or (), store=store, delete=True)
        typer.echo("Deleted.", err=True)


@app.command()
def rename(
    study: Stored, name: Annotated[str, typer.Argument(metavar="NAME")], store: StorePath = None
) -> None:
    """Rename a study in the store, Optuna and MLflow."""
    mnnstudy.rename(study, name, store=store)
    override = shlex.quote(f"name={name}")
    typer.echo(printable(f"Renamed. Give its file that name too, or run it with {override}"))


def _is_confirmed(yes: bool) -> bool:
    if yes or (sys.stdin.isatty() and typer.confirm("Delete these?")):
        return True
    typer.echo("Nothing was deleted. To delete, add --yes.", err=True)
    return False
