"""The commands for a cluster."""

from typing import Annotated

import typer

import mnnstudy
from mnnstudy.cli.endings import follow_study
from mnnstudy.cli.options import JobsAddress, MixCode, Overrides, Rerun, StorePath, Study
from mnnstudy.errors import UserError
from mnnstudy.text import printable

app = typer.Typer()

Submitted = Annotated[
    str, typer.Argument(metavar="STUDY", help="A study file, or a submitted study's name.")
]


@app.command()
def submit(
    study: Study,
    overrides: Overrides = None,
    address: JobsAddress = None,
    store: StorePath = None,
    rerun: Rerun = False,
    mix_code: MixCode = False,
) -> None:
    """Send a study to a cluster as a Ray job. Submitting again resumes or extends it."""
    from mnnstudy.cli.progress import EpochLines

    done = mnnstudy.submit(
        study,
        *overrides or (),
        address=address,
        store=store,
        observer=EpochLines(),
        rerun=rerun,
        mix_code=mix_code,
    )
    typer.echo(f"{printable(done.study)} is running. Follow it with status, logs or dashboard.")


@app.command()
def logs(
    study: Submitted,
    overrides: Overrides = None,
    address: JobsAddress = None,
    following: Annotated[bool, typer.Option("--follow", "-f", help="Until the job ends.")] = False,
) -> None:
    """Show what a submitted study has printed."""
    from mnnstudy.api.jobs import follow, logs

    arguments = (study, *(overrides or ()))
    for text in (
        follow(*arguments, address=address) if following else [logs(*arguments, address=address)]
    ):
        typer.echo("\n".join(map(printable, text.split("\n"))), nl=False)


@app.command()
def stop(study: Submitted, overrides: Overrides = None, address: JobsAddress = None) -> None:
    """Stop a submitted study. It keeps what it has trained."""
    was_running = mnnstudy.stop(study, *overrides or (), address=address)
    typer.echo("Stopped. Submit it again to go on from here." if was_running else "It had ended.")


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def node(
    context: typer.Context,
    head: Annotated[bool, typer.Option("--head", help="Be the head.")] = False,
    address: Annotated[str | None, typer.Option(help="Or work for the head at HOST:6379.")] = None,
) -> None:
    """Be a node of a cluster, until stopped. Any other options go to `ray start`."""
    from mnnstudy.cluster.node import become_node

    if head == bool(address):
        raise UserError("Give either --head or --address HOST:6379.")
    become_node(address, context.args)


@app.command(hidden=True)
def job(store: str, name: str, ticket: str, versions: str) -> None:
    """What `submit` has the cluster's head run."""
    from mnnstudy.api.run import run_submitted

    follow_study(
        lambda observer: run_submitted(store, name, ticket, versions, observer=observer), "Stopped."
    )
