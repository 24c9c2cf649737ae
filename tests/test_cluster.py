"""A real scheduler and two worker processes, on loopback."""

import os
import socket
import threading
import time
from contextlib import contextmanager

import dask
import pandas as pd
import pytest
from conftest import generate, offers, pair_set
from distributed import Client, LocalCluster

import scblock
from scblock.cluster import driver, job


@contextmanager
def start_cluster(worker_count):
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(
            host="127.0.0.1", processes=True, n_workers=worker_count, threads_per_worker=1, **quiet
        ) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture(scope="module")
def client():
    with start_cluster(2) as connected:
        yield connected


@pytest.fixture(scope="module")
def medium(tmp_path_factory):
    return offers(generate(tmp_path_factory.mktemp("medium"), 2_000, 4_000, seed=2))


@pytest.fixture(scope="module")
def folders(medium, tmp_path_factory):
    root = tmp_path_factory.mktemp("partitions")
    for name in ("left", "right", "one"):
        (root / name).mkdir()
        for part in range(3):
            getattr(medium, name)[part::3].to_parquet(root / name / f"{part}.parquet", index=False)
    return root


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(driver, "SHARD_ROWS", 4_000)
    monkeypatch.setattr(driver, "OVERLAP", 1)


def test_linking_agrees_with_the_local_run(client, folders, medium, tmp_path):
    tables = (folders / "left", folders / "right")
    summary = scblock.block_on_cluster(client, *tables, tmp_path / "pairs", medium.train, medium.valid, recall=0.97)
    frame, local = (
        pd.read_parquet(tmp_path / "pairs"),
        scblock.block(*medium.files, medium.train, medium.valid, recall=0.97),
    )
    pairs = pair_set(frame)
    assert summary["pairs"] == len(frame) == len(pairs) and medium.known <= pairs and summary["shards"] > 2
    assert summary["recall_interval"][0] <= medium.recall(pairs) <= summary["recall_interval"][1]
    assert len(pairs & set(local)) > 0.9 * len(local) and len(pairs) < 1.25 * len(local)
    assert sorted(path.name for path in (tmp_path / "pairs").iterdir()) == [f"pairs-0000{n}.parquet" for n in range(3)]


@pytest.mark.parametrize("cut", [("--k", 3), ()])
def test_deduplication_by_address(run, client, folders, medium, cut):
    run("block", folders / "one", "--scheduler", client.scheduler.address, *cut, "-o", "pairs")
    frame, local = pd.read_parquet("pairs"), scblock.block(medium.one, k=3 if cut else None)
    pairs = {tuple(sorted(pair)) for pair in pair_set(frame)}
    assert len(pairs) == len(frame) < (1.3 if cut else 1.6) * len(local) and all(a != b for a, b in pairs)
    assert medium.recall(pairs) > medium.recall(local) - 0.003


def test_a_budget_is_shared_among_the_partitions(client, folders, tmp_path):
    for budget in (3_000, 9_000):
        scblock.block_on_cluster(client, folders / "left", folders / "right", tmp_path / str(budget), budget=budget)
    fewer, more = (pd.read_parquet(tmp_path / name) for name in ("3000", "9000"))
    assert len(more) == 9_000 and sorted(fewer.score) == sorted(more.score)[-3_000:]


def test_the_pairs_do_not_depend_on_how_the_files_are_split(client, medium, tmp_path):
    found = []
    for files, rows in ((1, 6_000), (12, 500)):
        (table := tmp_path / f"{files} files").mkdir()
        for part in range(files):
            medium.one[part * rows :][:rows].to_parquet(table / f"{part:02}.parquet", index=False)
        assert scblock.block_on_cluster(client, table, None, tmp_path / str(files))["shards"] > 2
        found.append(pair_set(pd.read_parquet(tmp_path / str(files))))
    assert len(found[0] & found[1]) > 0.98 * len(found[0] | found[1])
    assert medium.recall(found[1]) > medium.recall(scblock.block(medium.one)) - 0.003


def test_rules_hold_across_partitions(client, medium, tmp_path):
    keys = [f"K{row % 3_000}" if row % 3_000 < 50 else "" for row in range(len(medium.one))]
    table = medium.one.assign(key=keys, land=["DE", "FR"] * 3_000)
    (tmp_path / "table").mkdir()
    for part in range(3):
        table[part * 2_000 :][:2_000].to_parquet(tmp_path / "table" / f"{part}.parquet", index=False)
    rules = {"always": "key", "within": "land", "ignore": "key"}
    scblock.block_on_cluster(client, tmp_path / "table", None, tmp_path / "pairs", **rules)
    frame, land = pd.read_parquet(tmp_path / "pairs"), table.set_index("id").land
    assert pair_set(frame.query("score >= 100")) == set(zip(table.id[:50], table.id[3_000:3_050], strict=True))
    assert list(land[frame.left_id]) == list(land[frame.right_id])


def test_an_id_in_two_partitions_is_refused(client, medium, tmp_path):
    (tmp_path / "table").mkdir()
    medium.one[:3_001].to_parquet(tmp_path / "table" / "0.parquet", index=False)
    medium.one[3_000:].to_parquet(tmp_path / "table" / "1.parquet", index=False)
    with pytest.raises(scblock.ScblockError, match="more than one partition"):
        scblock.block_on_cluster(client, tmp_path / "table", None, tmp_path / "pairs")


def test_the_cluster_reads_a_folder_as_one_machine_does(client, sample, tmp_path):
    (tmp_path / "table" / "_temporary").mkdir(parents=True)
    sample.left.to_parquet(tmp_path / "table" / "0.parquet", index=False)
    sample.right.rename(columns={"title": "Title"}).to_parquet(tmp_path / "table" / "1.parquet", index=False)
    sample.right.to_parquet(tmp_path / "table" / "_temporary" / "2.parquet", index=False)
    scblock.block_on_cluster(client, tmp_path / "table", None, tmp_path / "pairs")
    pairs = {tuple(sorted(pair)) for pair in pair_set(pd.read_parquet(tmp_path / "pairs"))}
    assert sample.recall(pairs) > 0.95 and pairs == {tuple(sorted(pair)) for pair in scblock.block(tmp_path / "table")}


@pytest.mark.parametrize("shard_rows", [4_000, 10**6], ids=["sharded", "one task"])
def test_the_summary_has_the_search_loss_of_the_workers(client, folders, shard_rows, tmp_path, monkeypatch):
    def patch_search():
        from scblock.runtime import report_loss
        from scblock.search.sparse import SparseIndex

        original = SparseIndex.unpatched = SparseIndex.enough_postings
        SparseIndex.enough_postings = lambda *arguments: report_loss(0.25) or original(*arguments)

    def restore_search():
        from scblock.search.sparse import SparseIndex

        SparseIndex.enough_postings = SparseIndex.unpatched

    monkeypatch.setattr(driver, "SHARD_ROWS", shard_rows)
    client.run(patch_search)
    try:
        summary = scblock.block_on_cluster(client, folders / "left", folders / "right", tmp_path / "pairs")
    finally:
        client.run(restore_search)
    assert summary["search_loss"] == 0.25 and (summary["shards"] == 1) == (shard_rows > 6_000)


def test_the_driver_creates_every_directory_with_its_own_umask(client, folders, tmp_path, monkeypatch):
    """It could not empty a directory that a worker of another user created."""
    modes = []

    def record_modes(self, plan, is_fitted, output_directory):
        modes.extend(path.stat().st_mode & 0o777 for path in (output_directory, *output_directory.rglob("*/")))
        return {}

    monkeypatch.setattr(job.Job, "block", record_modes)
    umask = os.umask(0o007)
    try:
        scblock.block_on_cluster(client, folders / "left", folders / "right", tmp_path / "pairs")
    finally:
        os.umask(umask)
    assert modes == [0o770, 0o770]


def test_a_worker_that_cannot_write_is_refused_before_the_work(client, folders, tmp_path, monkeypatch):
    run_on_workers = client.run

    def deny_writing(function, *arguments, **options):
        return run_on_workers(lambda path, mode: function(path, mode) and not mode & os.W_OK, *arguments, **options)

    monkeypatch.setattr(client, "run", deny_writing)
    with pytest.raises(scblock.ScblockError, match="The worker at .* cannot write to .* umask"):
        scblock.block_on_cluster(client, folders / "one", None, tmp_path / "pairs")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("ca_file", "message"), [(None, "needs TLS certificates"), (__file__, "cannot be used")])
def test_tls_without_valid_certificates_is_refused(folders, ca_file, message, tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        dask.config.set({"distributed.comm.tls.ca-file": ca_file}),
        pytest.raises(scblock.ScblockError, match=message),
    ):
        scblock.block_on_cluster(
            f"tls://127.0.0.1:{listener.getsockname()[1]}", folders / "one", None, tmp_path / "out"
        )


def test_a_task_that_kills_its_workers_and_a_closed_client_are_one_message_each(folders, tmp_path, monkeypatch):
    monkeypatch.setattr(driver, "OVERLAP", 0)
    monkeypatch.setattr(job, "_spill_ids", lambda *_: os._exit(9))
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}), start_cluster(1) as client:
        with pytest.raises(scblock.ScblockError, match="1 worker.* died while running it"):
            scblock.block_on_cluster(client, folders / "one", None, tmp_path / "pairs")
        client.wait_for_workers(1)
        monkeypatch.setattr(job.Job, "check_ids", lambda _: client.close())
        with pytest.raises(scblock.ScblockError, match="closed the connection"):
            scblock.block_on_cluster(client, folders / "one", None, tmp_path / "pairs")
    assert not list(tmp_path.iterdir())


def test_a_killed_worker_loses_nothing(client, folders, tmp_path):
    tables, killed = (folders / "left", folders / "right"), []
    scblock.block_on_cluster(client, *tables, tmp_path / "calm")

    def kill_one_in_mid_run():
        for _ in range(6_000):
            if list(tmp_path.glob(".shaken.*/shaken/.spills/pairs-*")):
                killed.append(client.run(os.getpid).popitem()[1])
                return os.kill(killed[0], 9)
            time.sleep(0.01)
        return None

    killer = threading.Thread(target=kill_one_in_mid_run)
    killer.start()
    scblock.block_on_cluster(client, *tables, tmp_path / "shaken")
    killer.join()
    assert killed and pd.read_parquet(tmp_path / "shaken").equals(pd.read_parquet(tmp_path / "calm"))
