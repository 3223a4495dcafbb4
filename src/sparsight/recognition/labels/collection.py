"""The labelled targets of a survey, and the matching of line and class names."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from statistics import median

from sparsight._core.diagnostics import emit_warning
from sparsight._core.errors import InputError
from sparsight._core.text.names import format_name_list, match_names, normalise_name
from sparsight.recognition.types.targets import EMPTY_CLASS, Target

DEFAULT_RADIUS_M = 0.15
"""Match radius of a point label that has no `radius_m`."""


@dataclass(frozen=True)
class Labels:
    """Every target on a set of lines. A line that is not named is unlabelled, not empty.

    Attributes
    ----------
    targets : sequence of Target
        Targets whose `line` is None are point labels on a grid, and label every line.
    empty_lines : sequence of str
        Lines that were checked and contain no target.
    source : str
        Name of the labels in messages, usually a path.
    relative : bool
        Whether boxes are fractions of the line's shape, as in YOLO files; see `scale_target`.
    unchecked_lines : sequence of str
        Lines whose labelling is incomplete. They count as unlabelled, also on a grid.

    Examples
    --------
    >>> labels = Labels([Target("a", "pipe", x_m=1.2)], empty_lines=["b"])
    >>> labels.lines, labels.class_names
    (['a', 'b'], ['pipe'])
    """

    targets: Sequence[Target]
    empty_lines: Sequence[str] = ()
    source: str = "labels"
    relative: bool = False
    unchecked_lines: Sequence[str] = ()

    @property
    def lines(self) -> list[str]:
        """Names of the lines that have a target or are marked empty."""
        named = [target.line for target in self.targets if target.line is not None]
        return list(dict.fromkeys([*named, *self.empty_lines]))

    @property
    def gridded(self) -> bool:
        """Whether any label is a grid position without a line."""
        return any(target.line is None for target in self.targets)

    @property
    def class_names(self) -> list[str]:
        """The distinct class names, sorted."""
        return sorted({target.class_name for target in self.targets})

    def select_lines(self, names: Sequence[str], ignore_other_lines: bool = False) -> Labels:
        """Resolve each label's line name against the lines of a survey.

        Matching ignores letter case, white space and a file suffix.

        Parameters
        ----------
        names : sequence of str
            The survey's line names.
        ignore_other_lines : bool, default False
            Drop labels of other lines instead of raising `InputError`.

        Returns
        -------
        Labels
            The labels of those lines, with each line spelled as in `names`.
        """
        resolved = match_names(self.lines, names)
        unknown = [name for name in self.lines if name not in resolved]
        if unknown and not (ignore_other_lines and resolved):
            suggestions = [
                name
                for name in names
                if normalise_name(name).startswith(f"{normalise_name(unknown[0])}:")
            ]
            suggestions = suggestions or get_close_matches(unknown[0], names, n=1, cutoff=0)
            count_note = f" (nor are {len(unknown) - 1} more)" if len(unknown) > 1 else ""
            example = f", which has names such as {suggestions[0]!r}" if suggestions else ""
            remedy = ", or set `ignore_other_lines`" if resolved else ""
            raise InputError(
                f"{self.source}: line {unknown[0]!r} is not in the survey{count_note}{example}; "
                f"correct the name or add the line{remedy}.",
                code="unknown-line",
            )
        unchecked = set(match_names(self.unchecked_lines, names).values())
        resolved = {
            label_name: name for label_name, name in resolved.items() if name not in unchecked
        }
        targets = [
            target if target.line is None else replace(target, line=resolved[target.line])
            for target in self.targets
            if target.line is None or target.line in resolved
        ]
        empty_lines = [resolved[name] for name in self.empty_lines if name in resolved]
        if conflicts := set(empty_lines) & {target.line for target in targets}:
            raise InputError(
                f"{self.source}: line {min(conflicts)!r} has targets and is also marked "
                f"{EMPTY_CLASS!r}; remove one or the other.",
                code="empty-line-has-targets",
            )
        return replace(
            self, targets=targets, empty_lines=empty_lines, unchecked_lines=sorted(unchecked)
        )

    def filter_labelled_lines(self, names: Sequence[str]) -> list[str]:
        """Keep the lines that these labels cover, and warn about the others.

        Parameters
        ----------
        names : sequence of str
            The survey's line names.

        Returns
        -------
        list of str
            The labelled names, in the order of `names`.
        """
        covered = set(names if self.gridded else self.lines) - set(self.unchecked_lines)
        if skipped := [name for name in names if name not in covered]:
            emit_warning(
                f"{self.source} has no row, or is unchecked, for {len(skipped)} of {len(names)} "
                f"lines ({format_name_list(skipped)}). They are skipped as unlabelled, since they "
                f"may contain targets; mark a checked, empty line with class {EMPTY_CLASS}.",
                code="unlabelled-lines",
            )
        return [name for name in names if name in covered]

    def scale_target(self, target: Target, n_traces: int, n_samples: int | None) -> Target:
        """Convert a label to trace and sample indices, and check that it lies on its line.

        Parameters
        ----------
        target : Target
            One of `targets`.
        n_traces : int
            Trace count of the stored line.
        n_samples : int or None
            Sample count of the stored line, if known.

        Returns
        -------
        Target
            `target`, with a relative box scaled to the line's shape.
        """
        if self.relative and (box := target.box) and n_samples is not None:
            left, right, top, bottom = box
            target = replace(
                target,
                trace_start=left * n_traces,
                trace_end=right * n_traces,
                sample_start=top * n_samples,
                sample_end=bottom * n_samples,
            )
        # A box may extend past an edge if its centre is inside.
        for axis, start, end, size in (
            ("trace", target.trace_start, target.trace_end, n_traces),
            ("sample", target.sample_start, target.sample_end, n_samples),
        ):
            if start is None or end is None or size is None:
                continue
            if not 0 <= (start + end) / 2 <= size:
                raise InputError(
                    f"{self.source}: the {target.class_name} at {axis}s {start:g} to {end:g} lies "
                    f"outside line {target.line!r}, which has {size} {axis}s; correct the label.",
                    code="label-outside-line",
                )
        return target


def validate_labels(targets: Sequence[Target], source: str) -> None:
    """Reject boxes that are not in trace units, and warn of probably misspelled classes.

    Parameters
    ----------
    targets : sequence of Target
        Labels in trace and sample indices.
    source : str
        Name of the labels in messages.
    """
    widths = [abs(target.box[1] - target.box[0]) for target in targets if target.box]
    if widths and (width := median(widths)) < 1:
        raise InputError(
            f"{source}: the median box is {width:.2g} traces wide; give boxes in traces and "
            "samples, or point labels in metres as x_m.",
            code="box-units",
        )
    counts = Counter(target.class_name for target in set(targets))
    repeated_names = [name for name, count in counts.items() if count > 1]
    for name in sorted(counts.keys() - repeated_names):
        for similar_name in get_close_matches(name, repeated_names, 1, cutoff=0.75):
            emit_warning(
                f"{source}: only one label has the class {name!r}, which is trained separately "
                f"from {similar_name!r}; check its spelling.",
                code="possible-class-typo",
            )
