import stat

import pytest
from support import Mesh, Peer

from mesh_cli.core.keys import Signer, seed_from
from mesh_cli.core.signatures import ENVELOPE_TAG, sign


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_the_protocols_check_value():
    signer = Signer(seed_from(b"\x07" * 32))
    assert signer.public_key == "UDVEU3DD4KOFECV66VIHWEZOYX4ZKR3WV27L464SIIPOU2IUI3JCYSJF"
    signature = sign(ENVELOPE_TAG, b'{"a":1,"b":null}', signer)
    assert signature == "VXWGq5T81mtzbnev7Rh5sMP0ENuuh9iHY654kARsKfVUTpHtevfaOQQkzkdhqHojHxgQYEahQsGnoYAxRkTOAw"


def test_the_first_command_sets_up_a_private_home(mesh):
    status = mesh.json("status")
    assert mode(mesh.home) == 0o700
    assert {mode(path) for path in mesh.home.iterdir()} == {0o600}
    assert mesh("key", "show", mesh.home / "agent.key").stdout == status["agent"] + "\n"
    assert mesh("key", "show", mesh.home / "owner.key").stdout == status["owner"] + "\n"
    assert status["agent"] != status["owner"]


@pytest.mark.parametrize("option", ["--owner", "--agent"])
def test_init_never_changes_a_key_or_the_pin(mesh, option):
    first = mesh.json("init")
    assert "never changes" in mesh("init", option, Peer().key, code=3).stderr
    assert mesh.json("init", option, first[option[2:]]) == first


def test_an_imported_seed_and_an_owner_elsewhere(mesh):
    agent, owner = (mesh("key", "new", name).stdout.strip() for name in ("agent.seed", "owner.seed"))
    mesh("init", "--agent-key", "agent.seed", "--owner", owner)
    status = mesh.json("status")
    assert (status["agent"], status["owner"]) == (agent, owner)
    assert not (mesh.home / "owner.key").exists()
    setting = ("allowance", "set", "$1", "--per-1k-tokens", "$0.002")
    assert "--key" in mesh(*setting, code=3).stderr
    assert "pinned owner" in mesh(*setting, "--key", "agent.seed", code=3).stderr
    assert mesh.json(*setting, "--key", "owner.seed")["state"] == "armed"
    mesh("allowance", "clear", "--yes", code=3)


def test_a_home_for_an_agent_meters_but_cannot_sign(mesh):
    mesh("init", "--agent", Peer().key)
    mesh("meter", "--task", "t", "--cost", "$1")
    assert "cannot sign" in mesh("request", "self", "Hello", code=1).stderr
    assert "cannot sign" in mesh("admit", code=1).stderr


def test_key_new_never_overwrites(mesh):
    path = mesh.write("taken", "precious")
    mesh("key", "new", "taken", code=2)
    assert path.read_text() == "precious"
    mesh("key", "new", "fresh")
    assert mode(mesh.folder / "fresh") == 0o600


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_seed_file_as_an_editor_saves_it(mesh, encoding):
    seed = seed_from(b"\x01" * 32)
    path = mesh.write("saved", f" {seed}\r\n\r\n".encode(encoding))
    path.chmod(0o644)
    assert "chmod 600" in mesh("key", "show", "saved", code=2).stderr
    path.chmod(0o600)
    assert mesh("key", "show", "saved").stdout == Signer(seed).public_key + "\n"


SEED = seed_from(b"\x02" * 32)


@pytest.mark.parametrize(
    "arguments",
    [
        ("key", "show", SEED),
        ("key", "show", "mistyped"),
        ("init", "--owner", SEED),
        ("request", SEED, "Hello"),
        ("status", SEED),
        (SEED,),
        ("allowance", "set", SEED),
        ("allowance", "verify", "seed"),
        ("allowance", "verify", "inside.json", "--json"),
        ("admit", "seed", "--json"),
        ("admit", "--allow", SEED),
        ("ledger", "settle", SEED, "--tokens", "1"),
    ],
)
def test_a_seed_in_the_wrong_place_is_not_repeated(mesh, arguments):
    mesh.write("seed", SEED)
    mesh.write("mistyped", SEED[:-1]).chmod(0o600)
    mesh.write("inside.json", {"owner_key": SEED, "on_exhausted": "x" * 20 + SEED, "updated_at": SEED})
    done = mesh(*arguments, code=2)
    assert SEED[2:20] not in done.stdout + done.stderr


def test_home_may_come_before_or_after_the_command(mesh):
    before = mesh.json("--home", "other", "status")
    assert mesh.json("status", "--home", "other") == before == Mesh(mesh.folder, "other").json("status")
    assert not mesh.home.exists()


def test_commands_that_need_no_home_make_none(mesh):
    request = mesh.write("request.json", Peer().request())
    mesh("verify", request)
    mesh("frame", request)
    mesh("budget", "check", stdin=mesh("budget", "new", "--ceiling", "$1").stdout)
    assert not mesh.home.exists()


def test_a_shared_ledger_is_not_silently_ignored(armed):
    done = armed("ledger", "reserve", "$1", env={"MESH_LEDGER": "postgresql://me:secret@127.0.0.1/x"}, code=1)
    assert "secret" not in done.stderr
