"""What the two factor models refuse."""

from typing import Any

from rankfill.checks import is_whole
from rankfill.data import memory
from rankfill.errors import InputError
from rankfill.factor.sampler import working_bytes
from rankfill.mcmc.driver import DEFAULT_CHAINS
from rankfill.models.base import Task


def check_rank(rank: Any, least: int) -> int | None:
    if rank is None:
        return None
    if not is_whole(rank, least):
        raise InputError(f"rank must be None or a whole number of at least {least}, not {rank!r}.")
    return int(rank)


def check_task(task: Task, name: str, rank: int, cell_bytes: int | None = None) -> None:
    """Refuse what a factor model cannot run, before anything large is made."""
    height, width = task.observations.shape
    matrix = f"a {height:,} × {width:,} matrix"
    if task.device != "cpu":
        raise InputError(f"{name} runs on the CPU only. Leave device out, or use NuclearNorm.")
    if rank > min(height, width):
        raise InputError(
            f"rank={rank} is more than {matrix} has. Give at most {min(height, width):,}."
        )
    need = working_bytes(
        task.observations, rank, task.settings.chains or DEFAULT_CHAINS, cell_bytes
    )
    memory.require(
        need, f"{name} on {matrix}", "Give a lower rank, or drop the empty rows and columns."
    )
