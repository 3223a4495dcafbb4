"""A cluster of two worker processes on loopback, started here."""

import os
import socket

import pytest

import sparsight as sp
from sparsight.gpr.io import line_sources
from sparsight.recognition import PretrainedDetector, examine_survey
from sparsight.recognition.pipeline import cluster as cluster_module
from sparsight.recognition.pipeline.scheduler import JobScheduler
from sparsight.recognition.windows import partition
from tests.assertions import assert_raises_code
from tests.recognition import long_lines, surveys

distributed = pytest.importorskip("distributed")
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
    "silence_logs": 50,
}


def test_two_workers_give_the_local_result_also_when_one_is_killed(tmp_path, monkeypatch):
    psutil = pytest.importorskip("psutil")
    for seed in range(12):
        long_lines.write_dzt(tmp_path / "in" / f"line{seed}", long_lines.simulate_line(300, seed))
    long_lines.write_dzt(tmp_path / "in" / "long", long_lines.simulate_line(6000))
    (tmp_path / "in" / "bad.dzt").write_bytes(b"not radar")
    monkeypatch.setattr(partition, "CORE_SAMPLE_COUNT", 1)
    monkeypatch.setattr(line_sources, "LARGE_BYTES", 2**20)

    def shrink_windows():
        from sparsight.gpr.io import line_sources
        from sparsight.recognition.windows import partition

        partition.CORE_SAMPLE_COUNT, line_sources.LARGE_BYTES = 1, 2**20

    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        distributed.Client(cluster) as client,
    ):
        client.register_worker_callbacks(shrink_windows)
        monkeypatch.chdir(tmp_path)  # The workers keep their own working directory.
        sources, detector = sp.gpr.find_lines("in"), surveys.train_trace_detector()
        local = examine_survey(sources, detector)
        results = [examine_survey(sources, detector, scheduler=cluster.scheduler_address)]

        default = PretrainedDetector()
        remote = examine_survey(sources[1:3], default, scheduler=cluster.scheduler_address)
        assert remote.targets == examine_survey(sources[1:3], default).targets != []

        worker = psutil.Process(next(iter(client.run(os.getpid).values())))
        collect_output, collected = JobScheduler.collect_output, []

        def kill_worker_at_third_output(self, job, output):
            collected.append(job.line_name)
            if len(collected) == 3:
                worker.kill()
            collect_output(self, job, output)

        monkeypatch.setattr(JobScheduler, "collect_output", kill_worker_at_third_output)
        results.append(examine_survey(sources, detector, scheduler=cluster.scheduler_address))
        worker.wait(30)

    assert collected.count("long") > 1
    assert len(local.targets) > 100
    for result in results:
        assert (result.targets, result.candidates) == (local.targets, local.candidates)
        assert [line.status for line in result.coverage] == ["failed"] + ["examined"] * 13


def test_unreachable_scheduler_raises_input_error(monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"
        with assert_raises_code("scheduler-unreachable"):
            examine_survey(
                surveys.simulate_test_set()[0], surveys.train_trace_detector(), scheduler=address
            )


def test_scheduler_without_workers_raises_input_error(monkeypatch):
    monkeypatch.setattr(cluster_module, "WORKER_TIMEOUT_S", 0.2)
    with (
        distributed.LocalCluster(n_workers=0, **LOOPBACK) as cluster,
        assert_raises_code("no-workers"),
    ):
        examine_survey(
            surveys.simulate_test_set()[0],
            surveys.train_trace_detector(),
            scheduler=cluster.scheduler_address,
        )
