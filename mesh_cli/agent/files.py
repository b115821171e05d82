"""Private files that appear whole or not at all, and never replace another."""

import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mesh_cli.core.errors import Malformed
from mesh_cli.core.keys import Signer, seed_from

_MAX_SEED_FILE = 1024


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """An empty file, mode 0600, to fill. It takes the name `path` once it is complete and on disk."""
    exists = Malformed(f"{path} already exists", "choose another name; nothing is ever overwritten")
    if os.path.lexists(path):
        raise exists
    if not path.parent.is_dir():
        raise Malformed(f"there is no folder {path.parent}", "make it first")
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.new")
    draft.touch(mode=0o600, exist_ok=False)
    try:
        yield draft
        sync(draft)
        # Unlike a rename, a link fails if the name was taken meanwhile.
        os.link(draft, path)
    except FileExistsError:
        raise exists from None
    finally:
        draft.unlink()
    sync(path.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_seed(path: Path, seed: str | None = None) -> Signer:
    seed = seed or seed_from(os.urandom(32))
    with new_file(path) as draft:
        draft.write_text(f"{seed}\n")
    return Signer(seed)


def read_signer(path: str | os.PathLike[str]) -> Signer:
    return read_seed(path)[1]


def read_seed(path: str | os.PathLike[str]) -> tuple[str, Signer]:
    """A valid seed and its key, from a file that only its owner can read, or from stdin if the path is `-`."""
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            mode = os.fstat(file.fileno()).st_mode
            raw = file.read(_MAX_SEED_FILE)
    except OSError as error:
        raise Malformed(f"cannot read the key file {path}: {error.strerror}", "give a seed file's path") from None
    seed = raw.decode(json.detect_encoding(raw), errors="replace").strip()
    try:
        signer = Signer(seed)
    except Malformed as error:
        raise error.at(str(path)) from None
    if stat.S_ISREG(mode) and mode & 0o077:
        raise Malformed(f"other users have access to the key file {path}", f"run `chmod 600 {path}`")
    return seed, signer
