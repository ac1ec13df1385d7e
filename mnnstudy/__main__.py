"""`python -m mnnstudy`."""

from mnnstudy.cli.app import main

main()
