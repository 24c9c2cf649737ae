"""A command's outputs appear together, with the usual permissions, and without `flock`."""

import errno
import fcntl
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import read
from filelock import SoftFileLease

import scblock
from scblock import files
from scblock.files import publishing_together, replacing
from scblock.index import folder as index_directory

FANS = [{"id": "a", "name": "red fan"}, {"id": "b", "name": "oak lamp"}, {"id": "c", "name": "red fans"}]
COMMANDS = {
    "match": ("match -o p.csv --clusters e.csv --report r.html", ["p.csv", "e.csv", "r.html"]),
    "ditto": ("block --format ditto -o p.jsonl --report r.html", ["p.jsonl", "p.ids.csv", "r.html"]),
}


def read_directory(directory="."):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


def fail_rename_to(monkeypatch, name, error, after_rename=False):
    rename = Path.replace

    def replace(source, target):
        is_publishing = target.name == name and source.parent != target.parent and ".partial-" in source.parent.name
        if is_publishing and not after_rename:
            raise error
        rename(source, target)
        if is_publishing:
            raise error

    monkeypatch.setattr(Path, "replace", replace)


def write_together(directory, names):
    with publishing_together():
        for name in names:
            with replacing(directory / name) as staged_path:
                staged_path.write_text("new")


@pytest.fixture
def table(run):
    Path("t.csv").write_text("id,name\na,red fan\nb,oak lamp\nc,red fans\n")
    return "t.csv"


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("failing_index", range(3))
@pytest.mark.parametrize("step", ["write", "rename"])
def test_one_failed_output_leaves_all_earlier_files(run, table, monkeypatch, command, failing_index, step):
    arguments, names = COMMANDS[command]
    for name in names[::2]:
        Path(name).write_text(f"earlier {name}")
    expected, error = read_directory(), OSError(errno.ENOSPC, "No space left on device")
    open_path = Path.open

    def open_or_fail(path, mode="r", *args, **kwargs):
        if path.name == names[failing_index] and "w" in mode:
            raise error
        return open_path(path, mode, *args, **kwargs)

    with monkeypatch.context() as patch:
        if step == "write":
            patch.setattr(Path, "open", open_or_fail)
        else:
            fail_rename_to(patch, names[failing_index], error)
        message = run(*arguments.split(), table, status=2).stderr
    assert f"{names[failing_index]} cannot be written: No space left" in message
    assert read_directory() == expected
    run(*arguments.split(), table)
    assert set(read_directory()) == {table, *names} and not any(b"earlier " in Path(n).read_bytes() for n in names)


def test_the_library_publishes_an_id_file_with_its_pairs(tmp_path, monkeypatch):
    fail_rename_to(monkeypatch, "p.ids.csv", OSError(errno.EIO, "Input/output error"))
    with pytest.raises(scblock.ScblockError, match="p.ids.csv cannot be written"):
        scblock.block(FANS).write(tmp_path / "p.csv", layout="deepmatcher")
    assert read_directory(tmp_path) == {}


@pytest.mark.parametrize(("name", "expected"), [("a", b"old"), ("b", b"old"), ("c", b"new")])
def test_an_interrupt_after_any_rename_leaves_one_generation(tmp_path, monkeypatch, name, expected):
    for earlier in "abc":
        (tmp_path / earlier).write_text("old")
    fail_rename_to(monkeypatch, name, KeyboardInterrupt(), after_rename=True)
    with pytest.raises(KeyboardInterrupt):
        write_together(tmp_path, "abc")
    assert read_directory(tmp_path) == dict.fromkeys("abc", expected)


def test_a_file_never_replaces_a_directory_that_appeared_meanwhile(tmp_path):
    with pytest.raises(scblock.ScblockError, match="is a directory"), replacing(tmp_path / "out") as staged_path:
        staged_path.write_text("new")
        (tmp_path / "out").mkdir()
        (tmp_path / "out" / "notes.txt").write_text("mine")
    assert read_directory(tmp_path / "out") == {"notes.txt": b"mine"}


@pytest.mark.parametrize("arguments", ["match --clusters e.csv", "match --report r.html", "block --report r.html"])
def test_another_output_makes_the_pairs_file_optional(run, table, arguments):
    run(*arguments.split(), table)
    assert set(read_directory()) == {table, name := arguments.split()[-1]}
    assert name != "e.csv" or list(read(name).cluster) == ["0", "1", "0"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("match", "at least one of -o, --clusters, --report"),
        ("block", "at least one of -o, --report"),
        ("match --clusters e.csv --output=", "-o is an empty string"),
        ("match --clusters e.csv --with-records", "--with-records applies to the pairs"),
        ("block --report r.html --format ditto", "--format applies to the pairs"),
        ("match -o out --clusters out/e.csv", "inside the output file"),
    ],
)
def test_unusable_outputs_are_refused(run, table, arguments, message):
    assert message in run(*arguments.split(), table, status=2).stderr and set(read_directory()) == {table}


@pytest.mark.parametrize("umask", [0o002, 0o027, 0o000])
def test_the_workspace_has_the_mode_and_group_of_a_plain_directory(tmp_path, umask):
    tmp_path.chmod(0o2775)
    previous_umask = os.umask(umask)
    try:
        (tmp_path / "plain").mkdir()
        with replacing(tmp_path / "pairs") as staged_path:
            staged_path.mkdir()
            actual = [path.stat() for path in (staged_path.parent, staged_path)]
    finally:
        os.umask(previous_umask)
    expected = (tmp_path / "plain").stat()
    assert {(status.st_mode, status.st_gid) for status in actual} == {(expected.st_mode, expected.st_gid)}


def test_a_private_file_stays_private_while_it_is_replaced(tmp_path):
    (tmp_path / "p.csv").touch(0o600)
    with replacing(tmp_path / "p.csv") as staged_path:
        staged_path.write_text("new")
        assert stat.S_IMODE(staged_path.stat().st_mode) == 0o600


@pytest.mark.parametrize("error_number", [errno.ENOLCK, errno.ENOTSUP, errno.ENOSYS])
def test_writing_needs_no_flock(tmp_path, monkeypatch, error_number):
    def refuse_lock(*_):
        raise OSError(error_number, os.strerror(error_number))

    code = "import os, sys\nfrom scblock.files import replacing\nwith replacing(sys.argv[1]): os._exit(9)"
    subprocess.run([sys.executable, "-c", code, tmp_path / "p.csv"])
    assert len(list(tmp_path.glob(f".*/{files.LOCK}"))) == 1
    monkeypatch.setattr(fcntl, "flock", refuse_lock)
    scblock.block(FANS, budget=1).write(tmp_path / "p.csv")
    index = scblock.Index.build(FANS[:2], tmp_path / "index")
    assert index.add(FANS[2:]) == index.remove(["b"]) == 1 and len(index) == 2
    assert len(read(tmp_path / "p.csv")) == 1 and sorted(os.listdir(tmp_path)) == ["index", "p.csv"]


def test_an_index_with_the_lock_file_of_an_earlier_release_is_writable(tmp_path):
    index = scblock.Index.build(FANS[:2], tmp_path)
    (tmp_path / "scblock-index.lock").touch()
    assert index.add(FANS[2:]) == 1 and len(scblock.Index.build(FANS[:1], tmp_path)) == 1


def test_the_lease_of_a_writer_killed_on_another_host_expires(tmp_path, monkeypatch):
    monkeypatch.setattr(index_directory, "LEASE_SECONDS", 2.0)
    index, marker = scblock.Index.build(FANS[:2], tmp_path), tmp_path / index_directory.LEASE
    with SoftFileLease(marker, lease_duration=2.0) as lease:
        content = marker.read_text().replace(lease.owner.hostname, "another-host")
    marker.write_text(content)
    assert index.add(FANS[2:]) == 1 and len(index) == 3 and not marker.exists()


def test_a_writer_that_lost_its_lease_neither_publishes_nor_deletes(tmp_path):
    scblock.Index.build(FANS, tmp_path)
    manifest, marker = index_directory.read_manifest(tmp_path), tmp_path / index_directory.LEASE
    successor, unpublished = SoftFileLease(marker), tmp_path / index_directory.new_name("segment")
    with pytest.raises(scblock.ScblockError, match="took over"), index_directory.sole_writer(tmp_path):
        marker.unlink()
        successor.acquire(timeout=0)
        unpublished.mkdir()
        index_directory.publish(tmp_path, manifest | {"segments": []})
    assert index_directory.read_manifest(tmp_path) == manifest and unpublished.exists() and marker.exists()
    successor.release()
