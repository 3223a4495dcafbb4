"""The LARS-lasso homotopy, which all exact l1 solvers use.

It follows the minimiser of

    0.5 |x - c D|^2 + penalty sum_j w_j |c_j| + 0.5 sum_j ridge_j c_j^2

as the penalty decreases, and stops at a penalty, an l1 norm or a residual norm. The signal and the
atoms have unit norm, so thresholds are relative. Vectors over all atoms have the Gram matrix's
float type; vectors over the active set are float64.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsight._core.checks import FloatArray
from sparsight._core.jit import kernel
from sparsight._core.simd import (
    CACHE_LINE_BYTES,
    broadcast_scalar,
    count_lanes,
    load,
    load_short,
    select_greater,
    store,
)
from sparsight.coding.argmax import init_argmax, reduce_argmax, update_argmax
from sparsight.coding.batches import UNSOLVED
from sparsight.coding.cholesky import back_substitute, delete_row, forward_substitute
from sparsight.coding.omp_gram import BLOCK_BYTES, CORRELATION_NOISE, PIVOT_FLOOR, count_elements

# Weight of an unpenalised atom, relative to the smallest positive weight, so that it enters first.
_ZERO_WEIGHT = 1e-18


class StoppingCriteria(NamedTuple):
    """Limits for a unit signal. The path ends at the first that it reaches."""

    penalty: float
    max_l1: float  # infinite for none
    max_residual: float  # negative for none
    positive: bool
    output_epsilon: float  # epsilon of the float type that the code will be stored in


class HomotopyWorkspace(NamedTuple):
    """Arrays that one thread reuses. The caller fills the first three for each signal."""

    correlations: FloatArray  # (padded atoms,) of the unit signal; overwritten
    weights: FloatArray  # (padded atoms,) float64, infinite for excluded atoms; overwritten
    ridges: FloatArray  # (padded atoms,) float64
    candidate_weights: FloatArray  # as weights, but infinite for atoms that may not enter now
    slopes: FloatArray  # derivatives of the correlations with respect to the penalty
    factor: FloatArray
    active: FloatArray  # rows: signed weights, their forward substitution, direction, scratch
    gram_rows: NDArray[np.intp]


class PathBuffer(NamedTuple):
    """Storage for breakpoints. Those beyond its capacity are counted but not stored."""

    penalties: FloatArray  # (breakpoints,)
    support: NDArray[np.int32]  # (breakpoints, limit)
    values: FloatArray  # (breakpoints, limit)
    counts: NDArray[np.int32]  # (breakpoints,)


@kernel
def allocate_workspace(gram: FloatArray, max_support: int) -> HomotopyWorkspace:
    """Allocate the work arrays of `follow_path`.

    Parameters
    ----------
    gram : ndarray of shape (n_rows, n_padded)
        Supplies the float type and the number of atoms.
    max_support : int
        Maximum number of active atoms.

    Returns
    -------
    HomotopyWorkspace
        Uninitialised arrays.
    """
    n_atoms = gram.shape[1]
    return HomotopyWorkspace(
        np.empty(n_atoms, gram.dtype),
        np.empty(n_atoms),
        np.empty(n_atoms),
        np.empty(n_atoms, gram.dtype),
        np.empty(n_atoms, gram.dtype),
        np.empty((max_support, max_support + 9)),  # avoids cache conflicts between rows
        np.empty((4, max_support)),
        np.empty(max_support, np.intp),
    )


@kernel
def allocate_path(n_breakpoints: int, max_support: int) -> PathBuffer:
    """Allocate storage for breakpoints.

    Parameters
    ----------
    n_breakpoints, max_support : int
        Capacity, and maximum number of active atoms.

    Returns
    -------
    PathBuffer
        Arrays for `follow_path` to fill.
    """
    shape = n_breakpoints, max_support
    counts = np.empty(n_breakpoints, np.int32)
    values = np.zeros(shape)  # the padding is rescaled too, and must not overflow
    return PathBuffer(np.empty(n_breakpoints), np.empty(shape, np.int32), values, counts)


@kernel
def follow_path(
    gram: FloatArray,
    gram_on_demand: bool,
    atoms: FloatArray,
    signal: FloatArray,
    criteria: StoppingCriteria,
    workspace: HomotopyWorkspace,
    path: PathBuffer,
    support: NDArray[np.int32],
    values: FloatArray,
) -> tuple[int, int]:
    """Follow the lasso path of one unit signal until a stopping criterion is met.

    Parameters
    ----------
    gram : ndarray of shape (n_padded, n_padded) or (max_support, n_padded)
        The Gram matrix, or scratch space for the active atoms' rows.
    gram_on_demand : bool
        Compute each row of `gram` from `atoms` when its atom enters.
    atoms, signal : ndarray
        Unit atoms and the float64 unit signal. Read only for Gram rows and residual bounds.
    criteria : StoppingCriteria
        Where the path ends.
    workspace : HomotopyWorkspace
        With the correlations, weights and ridges filled in.
    path : PathBuffer
        Output: the breakpoints.
    support, values : ndarray of shape (max_support,)
        Output: the final code.

    Returns
    -------
    count : int
        Number of atoms in the code, or `UNSOLVED`.
    n_breakpoints : int
        Number of breakpoints passed.
    """
    correlations, weights, ridges, candidate_weights, slopes, factor, active, gram_rows = workspace
    signed_weights, solved, direction = active[0], active[1], active[2]
    n_atoms, max_support, lanes = gram.shape[1], len(support), count_lanes(gram)
    block_length = count_elements(gram, BLOCK_BYTES)
    epsilon = float(np.float64(np.finfo(gram.dtype).eps))
    pivot_floor = max(PIVOT_FLOOR * epsilon, (100 * criteria.output_epsilon) ** 2)

    weight_unit = _rescale_weights(weights)
    final_penalty, max_l1 = criteria.penalty * weight_unit, criteria.max_l1 / weight_unit
    penalty = 0.0
    for atom in range(n_atoms):
        candidate_weights[atom], slopes[atom] = weights[atom], 0.0
        penalty = max(penalty, abs(correlations[atom]) / weights[atom])
    for slot in range(max_support):
        gram_rows[slot] = slot
    penalty *= 2  # start above the first breakpoint, which the loop then finds like any other
    count, n_breakpoints, penalty_step, residual_squared, any_blocked = 0, 0, 0.0, 1.0, False
    if penalty <= final_penalty or criteria.max_residual >= 1:
        return 0, 0

    for _ in range(100 * max_support + 10 * n_atoms):
        curvature, l1_norm, code_scale, direction_scale = 0.0, 0.0, 1.0, 0.0
        for slot in range(count):
            direction[slot] = solved[slot]
            curvature += solved[slot] * solved[slot]
            l1_norm += signed_weights[slot] * values[slot]
            code_scale += abs(values[slot])
        back_substitute(factor, direction, count)
        for slot in range(count):
            direction_scale += abs(direction[slot])
        noise = CORRELATION_NOISE * epsilon * (code_scale + penalty * direction_scale)

        # An atom enters only when it violates its bound by more than round-off. This excludes atoms
        # that stay on the bound, such as duplicates, and makes every step positive, so ties cannot
        # cycle.
        argmax = init_argmax(gram)
        for offset in range(0, n_atoms, lanes):
            if offset % block_length == 0:
                _advance_block(
                    gram, gram_rows, direction, count, offset, penalty_step, correlations, slopes
                )
            correlation, slope = load(correlations, offset), load(slopes, offset)
            at_zero = correlation - slope * penalty
            entry_sign = (
                broadcast_scalar(gram, 1.0)
                if criteria.positive
                else select_greater(at_zero, 0.0, 1.0, -1.0)
            )
            gap = load(candidate_weights, offset) * penalty - entry_sign * correlation
            gap = select_greater(gap, 0.0, gap + epsilon, epsilon)
            argmax = update_argmax(argmax, entry_sign * at_zero - noise, gap, offset)
        entering, step_ratio = reduce_argmax(argmax, gram)
        next_penalty = penalty * step_ratio / (1 + step_ratio)

        leaving = -1
        for slot in range(count):
            sign = 1.0 if signed_weights[slot] > 0 else -1.0
            overshoot = -sign * (values[slot] + penalty * direction[slot])
            if overshoot > epsilon * code_scale:
                crossing = penalty * overshoot / (overshoot + max(sign * values[slot], 0.0))
                if crossing > next_penalty:
                    leaving, next_penalty = slot, crossing

        stop_penalty = final_penalty
        if count and max_l1 < np.inf:
            stop_penalty = max(stop_penalty, penalty - (max_l1 - l1_norm) / curvature)
        residual_squared -= (penalty**2 - next_penalty**2) * curvature
        round_off = 100 * epsilon * code_scale * code_scale
        if (
            count
            and criteria.max_residual >= 0
            and residual_squared <= criteria.max_residual**2 + round_off
        ):
            bound = max(criteria.max_residual - 2 * criteria.output_epsilon * code_scale, 0.0)
            stop_penalty = _find_penalty_at_bound(
                atoms,
                signal,
                bound,
                bound**2 < round_off,
                penalty,
                workspace,
                support,
                values,
                count,
            )
        finished = stop_penalty >= next_penalty
        next_penalty = min(max(stop_penalty, next_penalty), penalty)

        penalty_step, penalty = penalty - next_penalty, next_penalty
        for slot in range(count):
            values[slot] += penalty_step * direction[slot]
        if leaving >= 0 and not finished:
            values[leaving] = 0.0
        if finished:
            count = _drop_round_off(
                signed_weights, support, values, count, criteria.output_epsilon * code_scale
            )
        if n_breakpoints < len(path.counts):
            path.penalties[n_breakpoints], path.counts[n_breakpoints] = penalty / weight_unit, count
            for slot in range(count):
                path.support[n_breakpoints, slot] = support[slot]
                path.values[n_breakpoints, slot] = values[slot]
        n_breakpoints += 1
        if finished:
            return count, n_breakpoints

        if leaving >= 0:
            candidate_weights[support[leaving]] = weights[support[leaving]]
            freed_row = gram_rows[leaving]
            delete_row(factor, solved, leaving, count)
            count -= 1
            for slot in range(leaving, count):
                support[slot], values[slot] = support[slot + 1], values[slot + 1]
                signed_weights[slot], gram_rows[slot] = (
                    signed_weights[slot + 1],
                    gram_rows[slot + 1],
                )
            gram_rows[count] = freed_row
            if any_blocked:  # blocked atoms may be independent of the smaller active set
                for atom in range(n_atoms):
                    candidate_weights[atom] = weights[atom]
                for slot in range(count):
                    candidate_weights[support[slot]] = np.inf
                any_blocked = False
            continue

        candidate_weights[entering], pivot, solved_sum = np.inf, 0.0, 0.0
        if count < max_support:
            if gram_on_demand:
                _fill_gram_row(atoms, entering, gram[gram_rows[count]])
            else:
                gram_rows[count] = entering
            for slot in range(count):
                factor[count, slot] = gram[gram_rows[slot], entering]
            forward_substitute(factor, factor[count], count)
            pivot = gram[gram_rows[count], entering] + ridges[entering]
            for slot in range(count):
                pivot -= factor[count, slot] * factor[count, slot]
                solved_sum += factor[count, slot] * solved[slot]
        is_positive = (
            criteria.positive
            or correlations[entering] > (penalty + penalty_step) * slopes[entering]
        )
        signed_weight = weights[entering] if is_positive else -weights[entering]
        # In exact arithmetic an entering coefficient has the sign of its correlation. If round-off
        # reverses it, the atom would leave and re-enter indefinitely.
        if pivot <= pivot_floor or (signed_weight > solved_sum) != is_positive:
            if gram.itemsize == 4 or (count == max_support and ridges[entering] > 0):
                break
            any_blocked = True
            continue
        signed_weights[count] = signed_weight
        factor[count, count] = 1.0 / np.sqrt(pivot)
        solved[count] = (signed_weight - solved_sum) * factor[count, count]
        support[count], values[count] = entering, 0.0
        count += 1
    return UNSOLVED, n_breakpoints


@kernel
def _rescale_weights(weights: FloatArray) -> float:
    """Divide `weights` by the smallest positive weight, and return that weight."""
    min_weight = np.inf
    for atom in range(len(weights)):
        min_weight = min(min_weight, weights[atom] if weights[atom] > 0 else np.inf)
    if min_weight == np.inf:
        min_weight = 1.0
    inverse = 1.0 / min_weight
    for atom in range(len(weights)):
        weights[atom] = max(weights[atom] * inverse, _ZERO_WEIGHT)
    return min_weight


@kernel
def _advance_block(
    gram: FloatArray,
    gram_rows: NDArray[np.intp],
    direction: FloatArray,
    count: int,
    offset: int,
    penalty_step: float,
    correlations: FloatArray,
    slopes: FloatArray,
) -> None:
    """Move a block of correlations along its old slopes, and compute the new slopes."""
    line = count_elements(gram, CACHE_LINE_BYTES)
    first = second = third = fourth = load_short(slopes, offset) * 0
    for slot in range(count):
        source, rate = gram_rows[slot] * gram.shape[1] + offset, direction[slot]
        first = first + load_short(gram, source) * rate
        second = second + load_short(gram, source + line) * rate
        third = third + load_short(gram, source + 2 * line) * rate
        fourth = fourth + load_short(gram, source + 3 * line) * rate
    for position in range(offset, offset + 4 * line, line):
        step = load_short(slopes, position) * penalty_step
        store(correlations, position, load_short(correlations, position) - step)
    store(slopes, offset, first)
    store(slopes, offset + line, second)
    store(slopes, offset + 2 * line, third)
    store(slopes, offset + 3 * line, fourth)


@kernel
def _fill_gram_row(atoms: FloatArray, atom: int, row: FloatArray) -> None:
    for other in range(len(atoms)):
        total = atoms.dtype.type(0)
        for feature in range(atoms.shape[1]):
            total += atoms[other, feature] * atoms[atom, feature]
        row[other] = total


@kernel
def _drop_round_off(
    signed_weights: FloatArray,
    support: NDArray[np.int32],
    values: FloatArray,
    count: int,
    noise: float,
) -> int:
    n_kept = 0
    for slot in range(count):
        if (values[slot] if signed_weights[slot] > 0 else -values[slot]) > noise:
            support[n_kept], values[n_kept] = support[slot], values[slot]
            n_kept += 1
    return n_kept


@kernel
def _find_penalty_at_bound(
    atoms: FloatArray,
    signal: FloatArray,
    bound: float,
    refine: bool,
    penalty: float,
    workspace: HomotopyWorkspace,
    support: NDArray[np.int32],
    values: FloatArray,
    count: int,
) -> float:
    """Extrapolate the current segment to a true residual norm of `bound`; 0 if unreachable."""
    direction, correction = workspace.active[2], workspace.active[3]
    n_features = len(signal)
    at_zero, slope = np.empty(n_features), np.empty(n_features)
    for attempt in range(2):
        for feature in range(n_features):
            at_zero[feature], slope[feature] = signal[feature], 0.0
        for slot in range(count):
            atom, rate = support[slot], direction[slot]
            value = values[slot] + penalty * rate
            for feature in range(n_features):
                at_zero[feature] -= value * atoms[atom, feature]
                slope[feature] += rate * atoms[atom, feature]
        if attempt or not refine:
            break
        # The Gram matrix squares the condition number; one iterative refinement compensates.
        for slot in range(count):
            total = 0.0
            for feature in range(n_features):
                total += at_zero[feature] * atoms[support[slot], feature]
            correction[slot] = total
        forward_substitute(workspace.factor, correction, count)
        back_substitute(workspace.factor, correction, count)
        for slot in range(count):
            values[slot] += correction[slot]
    slack, cross, curvature = bound * bound, 0.0, 0.0
    for feature in range(n_features):
        slack -= at_zero[feature] * at_zero[feature]
        cross += at_zero[feature] * slope[feature]
        curvature += slope[feature] * slope[feature]
    return (np.sqrt(cross * cross + curvature * slack) - cross) / curvature if slack > 0 else 0.0
