"""Migration and velocity: accuracy, and speed beside ImpDAR.

python benchmarks/migration.py [--speed]
"""

import argparse
import contextlib
import io
import tracemalloc
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
from common import get_data_directory, print_header, print_row, time_job
from impdar.lib.migrationlib import mig_python
from unlabelled import BARS, DUNE, REBAR

from sparsight import gpr

METHODS = ("stolt", "phase-shift", "kirchhoff")
PEERS = {"stolt": mig_python.migrationStolt, "phase-shift": mig_python.migrationPhaseShift}
VELOCITY = 0.1


def migrate_with_impdar(line, velocity_m_per_ns, method):
    """ImpDAR's migration, with its tapers cut to 10 cells: its defaults exceed these traces."""
    record = SimpleNamespace(
        data=line.data.T.astype(np.float64),
        snum=line.n_samples,
        tnum=line.n_traces,
        dt=line.dt_ns * 1e-9,
        travel_time=np.arange(line.n_samples) * line.dt_ns * 1e-3,
        trace_int=np.full(line.n_traces, line.dx_m),
        dist=np.arange(line.n_traces) * line.dx_m * 1e-3,
    )
    with contextlib.redirect_stdout(io.StringIO()), np.errstate(all="ignore"):
        image = PEERS[method](record, vel=velocity_m_per_ns * 1e9, htaper=10, vtaper=10).data
    return gpr.Radargram(image.T, line.dt_ns, line.dx_m)


def simulate_point_diffraction():
    """A 400 MHz echo from 1 m down, under trace 200 of 400."""
    range_m = np.hypot((np.arange(400) - 200) * 0.02, 1.0)[:, None]
    square = (np.pi * 0.4 * (np.arange(512) * 0.1 - 2 * range_m / VELOCITY)) ** 2
    return gpr.Radargram((1 - 2 * square) * np.exp(-square) / range_m**1.5, 0.1, 0.02)


def report_accuracy():
    point, slab = simulate_point_diffraction(), gpr.read(get_data_directory() / REBAR)
    estimate = gpr.estimate_velocity(slab)
    print(
        f"rebar_lab: {estimate.velocity_m_per_ns:.4f} +- {estimate.uncertainty_m_per_ns:.4f} m/ns "
        f"from {len(estimate.traces)} hyperbolas"
    )
    slab = gpr.remove_background(gpr.correct_time_zero(gpr.dewow(slab)))
    engines = {"none": lambda line, _: line}
    engines |= {name: partial(gpr.migrate, method=name) for name in METHODS}
    engines |= {f"ImpDAR {name}": partial(migrate_with_impdar, method=name) for name in PEERS}
    print_header(
        "migration",
        "point: trace error",
        "depth error (m)",
        "energy within 10 traces",
        "bars within 2 traces",
        "their energy within 3",
    )
    for name, engine in engines.items():
        image = engine(point, VELOCITY)
        strength = gpr.envelope(image).data
        trace, sample = np.unravel_index(strength.argmax(), strength.shape)
        energy = (image.data**2).sum(axis=1)
        bars = gpr.envelope(engine(slab, estimate.velocity_m_per_ns)).data[:, 80:160]
        bar_windows = BARS[:, None] + np.arange(-8, 9)
        errors = np.abs(bars.max(axis=1)[bar_windows].argmax(axis=1) - 8)
        focused = (bars[bar_windows[:, 5:12]] ** 2).sum() / (bars**2).sum()
        point_cells = trace - 200, sample * 0.005 - 1, energy[190:211].sum() / energy.sum()
        print_row(name, *point_cells, (errors <= 2).sum(), float(focused))


def measure_peak_memory_mb(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return round(peak / 1e6)


def report_speed():
    dune = gpr.remove_background(gpr.dewow(gpr.read(get_data_directory() / DUNE)))
    print_header(
        "traces",
        "method",
        "ours (s)",
        "MB",
        "ImpDAR (s)",
        "speed-up",
        "correlation of images",
    )
    for copies in (1, 10):
        line = gpr.Radargram(np.tile(dune.data, (copies, 1)), dune.dt_ns, dune.dx_m)
        hilly = replace(line, elevation_m=0.5 * np.sin(np.arange(line.n_traces) / 170))
        rising = {"velocity_m_per_ns": np.linspace(0.09, 0.11, 20)}
        jobs = {name: partial(gpr.migrate, line, VELOCITY, name) for name in METHODS}
        jobs["phase-shift, 20 layers"] = partial(
            gpr.migrate, line, **rising, boundaries_m=np.arange(1, 20) / 10
        )
        jobs["kirchhoff, topography"] = partial(gpr.migrate, hilly, VELOCITY, "kirchhoff")
        for name, job in jobs.items():
            job()
            seconds, image = time_job(job, 5 if copies == 1 else 2)
            cells = [""] * 3
            if name in PEERS:
                peer = partial(migrate_with_impdar, line, VELOCITY, name)
                peer_s, peer_image = time_job(peer, 2 if copies == 1 else 1)
                correlation = np.corrcoef(image.data.ravel(), peer_image.data.ravel())[0, 1]
                cells = [peer_s, peer_s / seconds, correlation]
            print_row(line.n_traces, name, seconds, measure_peak_memory_mb(job), *cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speed", action="store_true")
    report_speed() if parser.parse_args().speed else report_accuracy()
