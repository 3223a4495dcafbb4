"""Diagnostics for the lines whose time zero is not simply that of their own direct wave."""

from collections.abc import Sequence

from sparsight._core.diagnostics import Diagnostic, Severity
from sparsight._core.text.names import format_name_list
from sparsight.gpr.depth.measurement import LineMeasurement
from sparsight.gpr.depth.model import TimeZeroSource


def diagnose_time_zeros(measurements: Sequence[LineMeasurement]) -> list[Diagnostic]:
    """Report overruled headers, and the lines on which no direct wave was picked.

    Parameters
    ----------
    measurements : sequence of LineMeasurement
        With reconciled time zeros.

    Returns
    -------
    list of Diagnostic
        One for each case that occurs, with the names of its lines.
    """
    overruled = [
        f"{item.name} ({item.model.time_zero_sample * item.model.dt_ns:.1f} ns, not "
        f"{item.overruled_header_ns:.1f} ns)"
        for item in measurements
        if item.overruled_header_ns is not None
    ]
    names = {
        source: [item.name for item in measurements if item.model.time_zero_source == source]
        for source in TimeZeroSource
    }
    cases = [
        (
            overruled,
            Severity.WARNING,
            "time-zero-overruled",
            "the direct wave overrules the header's time zero",
        ),
        (
            names[TimeZeroSource.SURVEY],
            Severity.INFO,
            "time-zero-from-survey",
            "time zero is from the direct wave of the other lines",
        ),
        (
            names[TimeZeroSource.HEADER],
            Severity.INFO,
            "time-zero-from-header",
            "there is no direct wave, so time zero is the header's",
        ),
        (
            names[TimeZeroSource.FIRST_SAMPLE],
            Severity.WARNING,
            "time-zero-unknown",
            "there is no direct wave, so times and depths count from the first sample",
        ),
    ]
    return [
        Diagnostic(severity, code, f"{message} on {format_name_list(items)}.")
        for items, severity, code, message in cases
        if items
    ]
