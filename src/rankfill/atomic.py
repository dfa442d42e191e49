"""Writing a file so that it is either whole or as it was."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rankfill.errors import InputError


def check_writable(path: Path) -> None:
    """Raise `InputError` now if a file cannot be put at `path` later."""
    folder = path.resolve().parent
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if not folder.is_dir():
        raise InputError(f"The folder {folder} does not exist. Create it first.")
    if not os.access(folder, os.W_OK):
        raise InputError(f"The folder {folder} is read-only. Choose another.")


@contextmanager
def replacing(path: Path, tag: str | None = None) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` if the block ends without an error.

    With a fixed `tag`, what a killed process left behind is overwritten by the next attempt. If
    `path` cannot be replaced, as when Excel has it open, the finished file stays beside it. Any
    `OSError` names the files.
    """
    check_writable(path)
    path, tag = path.resolve(), tag or uuid.uuid4().hex[:8]
    draft, kept = path.with_name(f".{path.stem}.{tag}{path.suffix}"), None
    try:
        if path.exists():  # The draft of a private file is private from its first byte.
            draft.touch(mode=path.stat().st_mode & 0o777 | 0o600)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        kept = draft
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        message = f"{path} could not be written: {error.strerror or error}."
        if kept is not None:
            with suppress(OSError):
                kept = draft.rename(path.with_name(f"{tag}-{path.name}"))
            message += f" The result is whole, and was kept as {kept}."
        raise (type(error)(error.errno, message) if error.errno else OSError(message)) from error
    finally:
        if kept is None:
            draft.unlink(missing_ok=True)
