"""Unit tests of the crash-safety mechanisms that benchmarks/faults.py tests end to end."""

import errno
import os
import subprocess
import sys

import pytest

from epiweave.errors import InputError
from epiweave.runtime.outputs.records import RecordStore, compute_checksum
from epiweave.runtime.staging import stage_outputs
from projects import CHECKOUT

KERNEL_MODULE = """
from epiweave.numerics.kernels import compile_kernel

@compile_kernel
def add(value):
    return value + {increment}
"""
# Numba renames a cache file into place: first the index (.nbi), then the machine code (.nbc).
KILL_BEFORE_SAVING_CODE = """
import os, sys
sys.addaudithook(lambda name, args: name == "os.rename" and args[1][-4:] == ".nbc" and os._exit(0))
"""
PRINT_LOCK_STATES = """
import fcntl, glob, sys

def print_lock_state():
    with open(glob.glob("**/kernels.lock", recursive=True)[0]) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            print("free")
        except BlockingIOError:
            print("locked")

sys.addaudithook(
    lambda name, args: name == "os.rename" and args[1][-4:-1] == ".nb" and print_lock_state()
)
"""


def test_outputs_are_synced_and_recorded_before_they_are_renamed(tmp_path, monkeypatch):
    outputs, store = [tmp_path / "a", tmp_path / "sub/b"], RecordStore([tmp_path])
    synced_before_rename = set()

    def record_sync(descriptor):
        if not any(path.exists() for path in outputs):
            synced_before_rename.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", record_sync)
    with stage_outputs(outputs, store, "stamp") as name:
        (tmp_path / name / "a").write_text("a")
        (tmp_path / "sub" / name / "b").mkdir()
        (tmp_path / "sub" / name / "b/member").write_text("b")
    files = [tmp_path / "a", tmp_path / "sub/b/member"]
    assert [file.read_text() for file in files] == ["a", "b"]
    durable = [*files, *map(store.get_record_path, outputs)]
    assert {path.stat().st_ino for path in durable} <= synced_before_rename
    assert store.read_record(outputs[1]).checksums == {"member": compute_checksum(files[1])}
    assert not list(tmp_path.rglob("*.partial"))


def test_job_of_a_killed_run_cannot_publish_the_files_of_its_rerun(tmp_path):
    output, store = tmp_path / "a", RecordStore([tmp_path])
    orphan = stage_outputs([output], store, "old")
    (tmp_path / orphan.__enter__() / "a").write_text("old")
    with stage_outputs([output], store, "new") as name:
        (tmp_path / name / "a").write_text("new")
        with pytest.raises(FileNotFoundError):
            orphan.__exit__(None, None, None)
    assert (output.read_text(), store.read_record(output).stamp) == ("new", "new")


def test_staging_reports_full_disk_and_removes_partial_files(tmp_path):
    def write_output():
        with stage_outputs([tmp_path / "a"], RecordStore([tmp_path]), "stamp") as staging_directory:
            (tmp_path / staging_directory / "a").write_text("half")
            raise RuntimeError(f"library-specific message: {os.strerror(errno.ENOSPC)}")

    with pytest.raises(InputError, match="the disk is full"):
        write_output()
    assert list(tmp_path.iterdir()) == []


def test_cached_checksum_detects_an_edit_that_preserves_size_and_mtime(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = tmp_path / "large"
    file.write_bytes(bytes(1 << 21))
    checksum, status = compute_checksum(file), file.stat()
    assert compute_checksum(file) == checksum
    file.write_bytes(b"1" * (1 << 21))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert compute_checksum(file) != checksum


def run_kernel(directory, before="", after=""):
    code = f"{before}\nfrom module import add\nprint(add(1))\n{after}"
    environment = {"PYTHONPATH": str(CHECKOUT / "scripts")}
    command = [sys.executable, "-B", "-c", code]
    return subprocess.check_output(command, cwd=directory, env=environment, text=True).split()


def test_interrupted_cache_save_does_not_load_stale_machine_code(tmp_path):
    (tmp_path / "module.py").write_text(KERNEL_MODULE.format(increment=1))
    assert run_kernel(tmp_path) == ["2"]
    (tmp_path / "module.py").write_text(KERNEL_MODULE.format(increment=10))
    assert run_kernel(tmp_path, KILL_BEFORE_SAVING_CODE) == []
    assert run_kernel(tmp_path) == ["11"]
    assert run_kernel(tmp_path, after="print(len(add.stats.cache_hits))") == ["11", "1"]


def test_cache_directory_is_locked_while_index_and_code_are_saved(tmp_path):
    (tmp_path / "module.py").write_text(KERNEL_MODULE.format(increment=1))
    states = run_kernel(tmp_path, PRINT_LOCK_STATES, "print_lock_state()")
    assert states == ["locked", "locked", "2", "free"]
