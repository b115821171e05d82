"""The state folder: the keys, the pinned identity and the ledger.

`identity.json` is written last. Once it is there the home has had a ledger, so a missing one is an
error and never a fresh start; until then a set-up that was cut short can be run again.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import orjson

from mesh_cli.agent.files import new_file, read_signer, sync, write_seed
from mesh_cli.core.documents import parse_file
from mesh_cli.core.errors import Malformed, Refused, Unavailable
from mesh_cli.core.keys import Signer
from mesh_cli.core.policy import Identity
from mesh_cli.ledger.store import Clock, Ledger

type Location = str | os.PathLike[str]


class Home:
    def __init__(self, path: Location | None = None) -> None:
        if path == "":
            raise Malformed("the home's path is empty", "name a folder, or leave it out for the default")
        self.path = Path(os.path.expanduser(path or os.environ.get("MESH_HOME") or _default_path())).absolute()
        self.agent_key = self.path / "agent.key"
        self.owner_key = self.path / "owner.key"
        self.ledger = self.path / "ledger.db"
        self._identity = self.path / "identity.json"

    @property
    def exists(self) -> bool:
        return self._identity.exists()

    def open(
        self, clock: Clock, *, agent_seed: str | None = None, agent: str | None = None, owner: str | None = None
    ) -> Ledger:
        """Sets the home up if it is new. Keys that are given must be the ones that it ends up with."""
        if os.environ.get("MESH_LEDGER"):
            # Going on with a local ledger would give each host the whole allowance.
            raise Unavailable("MESH_LEDGER is set, and this version has no shared ledger", "unset it")
        agent = Signer(agent_seed).public_key if agent_seed else agent
        try:
            if not self.exists:
                self._set_up(clock, agent_seed, agent, owner)
            pinned = self._pinned()
            self._check_unchanged(pinned, agent, owner)
            if agent_seed and not self.agent_key.exists():
                write_seed(self.agent_key, agent_seed)
            ledger = Ledger(self.ledger, clock)
        except OSError as error:
            raise Unavailable(
                f"cannot use the home {self.path}: {error.strerror}",
                "check that it is a folder that you can write, or choose another with --home or MESH_HOME",
            ) from None
        if ledger.identity != pinned:
            ledger.close()
            raise Unavailable(
                f"the ledger {self.ledger} is for another agent or owner than {self._identity} names",
                "restore the two from the same home",
            )
        return ledger

    def agent_signer(self, identity: Identity) -> Signer:
        if not self.agent_key.exists():
            raise Unavailable(
                f"this home cannot sign as the agent: there is no {self.agent_key}",
                "import the agent's seed with `mesh init --agent-key FILE`",
            )
        signer = read_signer(self.agent_key)
        if signer.public_key != identity.agent:
            raise Unavailable(f"{self.agent_key} is not the key of {identity.agent}", "put the agent's seed back")
        return signer

    def owner_signer(self, identity: Identity, key: Signer | None) -> Signer:
        hint = "give the owner's seed with --key FILE"
        if key is None and not self.owner_key.exists():
            raise Refused("this needs the owner key, and the home does not hold it", hint)
        signer = key or read_signer(self.owner_key)
        if signer.public_key != identity.owner:
            raise Refused(f"the key is {signer.public_key}, and the pinned owner is {identity.owner}", hint)
        return signer

    def _set_up(self, clock: Clock, agent_seed: str | None, agent: str | None, owner: str | None) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._alone():
            if self.exists:
                return
            if not any(self.path.iterdir()):
                self.path.chmod(0o700)
            sync(self.path.parent)
            if not any(self.path.glob(f"{self.ledger.name}*")):
                identity = Identity(_key(self.agent_key, agent, agent_seed), _key(self.owner_key, owner))
                self._check_unchanged(identity, agent, owner)
                with new_file(self.ledger) as draft:
                    Ledger.create(draft, identity)
            with closing(Ledger(self.ledger, clock)) as ledger, new_file(self._identity) as draft:
                draft.write_bytes(orjson.dumps(ledger.identity._asdict(), option=orjson.OPT_APPEND_NEWLINE))

    @contextmanager
    def _alone(self) -> Iterator[None]:
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def _pinned(self) -> Identity:
        try:
            document = parse_file(self._identity.read_bytes())
            return Identity(document["agent"], document["owner"])
        except (Malformed, KeyError):
            raise Unavailable(f"{self._identity} is damaged", "delete it; the ledger holds a copy") from None

    def _check_unchanged(self, pinned: Identity, agent: str | None, owner: str | None) -> None:
        for role, has, given in (("agent", pinned.agent, agent), ("owner", pinned.owner, owner)):
            if given is not None and given != has:
                raise Refused(
                    f"the {role} of {self.path} is already {has}, and that never changes",
                    "make a new home for other keys, with --home or MESH_HOME",
                )


def _key(path: Path, public: str | None, seed: str | None = None) -> str:
    """The public key of the seed at `path`, which is made unless the key is known and lives elsewhere."""
    if path.exists():
        return read_signer(path).public_key
    return public if public and not seed else write_seed(path, seed).public_key


def _default_path() -> str:
    from platformdirs import user_data_dir

    return user_data_dir("mesh")
