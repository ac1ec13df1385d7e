"""How one command runs a study, beyond what its file says."""

from dataclasses import dataclass

from mnnstudy.errors import UserError


@dataclass(frozen=True)
class RunOptions:
    address: str | None = None  # of a cluster to join
    rerun: bool = False  # train again the runs that other code trained
    mix_code: bool = False  # add runs beside those
    in_process: bool = False

    def __post_init__(self) -> None:
        if self.rerun and self.mix_code:
            raise UserError("Give --rerun or --mix-code, and not both.")
        if self.address and self.in_process:
            raise UserError("--in-process uses no cluster. Leave out --address.")
