"""Problems from arrays: every form gives the same table, and nothing that is accepted can send a loop astray."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import robustlib as rl

# Two actions. State 2 is terminal, and what P says of it is ignored.
P = np.array([[[0.5, 0.5, 0], [0, 0.25, 0.75]], [[1, 0, 0], [0, 0, 1]], [[0, 0, 0], [9, 9, 9]]])
R = np.arange(18.0).reshape(3, 2, 3)
ROWS = [
    [(0.5, 0, 0.0, False), (0.5, 1, 1.0, False)],
    [(0.25, 1, 4.0, False), (0.75, 2, 5.0, True)],
    [(1.0, 0, 6.0, False)],
    [(1.0, 2, 11.0, True)],
    [(1.0, 2, 0.0, True)],
    [(1.0, 2, 0.0, True)],
]


def build(P=P, R=R, **changes):
    return rl.MDP(P, R, **{"gamma": 0.9, "terminal": [2], **changes})


def rows(problem):
    return [problem.outcomes(s, a) for s in range(problem.n_states) for a in range(problem.n_actions)]


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def assert_safe(problem):
    """All that the compiled loops take on trust."""
    t, S, A = problem.table, problem.n_states, problem.n_actions
    for array, usual in zip(t, build().table):
        assert type(array) is type(usual)
        if isinstance(array, np.ndarray):
            assert (array.dtype, array.ndim, array.flags.c_contiguous) == (usual.dtype, 1, True)
    counts = np.diff(t.first.astype(int))
    assert t.first[0] == 0 and len(counts) == S * A and np.prod(problem.actions) == A
    assert {len(column) for column in (t.probability, t.cumulative, t.after, t.reward, t.ends)} == {t.first[-1]}
    assert ((counts > 0) == problem.available.ravel()).all() and problem.available.any(axis=1).all()
    assert t.certain == (counts == 1).all()
    assert t.after.max() < S and t.starts.max() < S and t.ends.max() <= 2
    assert np.isfinite(t.reward).all() and (t.probability > 0).all() and 0 <= t.gamma <= 1
    assert np.allclose(t.cumulative[t.first[1:][counts > 0] - 1], 1) and np.isclose(t.starts_cumulative[-1], 1)
    assert (t.ends[problem.terminal[t.after]] > 0).all() and (t.ends[problem.failure[t.after]] == 2).all()


DENSE = [np.array, np.ndarray.tolist, np.float32, np.asfortranarray, lambda x: x.repeat(2, 2)[..., ::2]]
SPARSE = [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, sparse.lil_matrix, sparse.dok_array, sparse.dia_array]


@pytest.mark.parametrize("form", [*DENSE, lambda x: x.astype(">f8"), *SPARSE])
def test_every_form_gives_the_same_table(form):
    shape = (6, 3) if form in SPARSE else (3, 2, 3)
    for problem in build(form(P.reshape(shape))), build(R=form(R.reshape(shape))):
        assert rows(problem) == ROWS
        assert_safe(problem)


def test_sparse_duplicates_are_added_and_explicit_zeros_dropped():
    data = [0.25, 0.0, 0.75, 1.0]
    for matrix in (
        sparse.coo_array((data, ([0, 0, 0, 1], [1, 0, 1, 1]))),
        sparse.csr_array((data, [1, 0, 1, 1], [0, 3, 4])),
    ):
        assert rl.MDP(matrix, [3, 3], gamma=0.5).outcomes(0, 0) == [(1.0, 1, 3.0, False)]
        assert matrix.data.tolist() == data


@pytest.mark.parametrize("form", [sparse.coo_array, sparse.coo_matrix])
def test_rewards_from_the_triplets_of_p_are_not_added_up(form):
    triplets = [0, 0, 1], [1, 1, 1]
    with pytest.raises(ValueError, match="R lists an entry twice"):
        rl.MDP(form(([0.5, 0.5, 1], triplets)), form(([-1, -1, 0], triplets)), gamma=1, terminal=1)


def test_a_sparse_matrix_with_a_corrupt_index_is_refused():
    matrix = sparse.coo_array(P.reshape(6, 3))
    matrix.row[0] = 10**6
    with pytest.raises(ValueError, match="index"):
        build(matrix)


def test_a_reward_per_state_pays_the_terminal_state_one_step_later():
    problem = build(R=[1, 2, 10])
    assert problem.outcomes(0, 1) == [(0.25, 1, 1.0, False), (0.75, 2, 1 + 0.9 * 10, True)]
    assert problem.outcomes(2, 0) == [(1.0, 2, 10.0, True)]
    assert build(R=[[1, 2], [3, 4], [50, 60]]).outcomes(1, 1) == [(1.0, 2, 4.0, True)]


@pytest.mark.parametrize("row", [[0.7, 0.2, 0.1], np.full(3, 1 / 3, np.float32)])
def test_rounding_in_probabilities_is_accepted(row):
    problem = rl.MDP(np.tile(row, (3, 1, 1)), np.zeros(3), gamma=0.5, start=row)
    assert sum(p for p, *_ in problem.outcomes(1, 0)) == pytest.approx(1, abs=1e-15)


@pytest.mark.parametrize("terminal", [2, np.int8(2), {2}, range(2, 3), (2, 2), [False, False, True]])
def test_ways_to_name_states(terminal):
    problem = build(terminal=terminal, failure=terminal)
    assert problem.terminal.tolist() == problem.failure.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"P": changed(P, (1, 0), [0.9, 0.9, 0])}, "state 1, action 0: probabilities sum to 1.8"),
        ({"P": changed(P, (1, 0), 0)}, "state 1, action 0: probabilities sum to 0"),
        ({"P": changed(P, (0, 1), [-0.5, 1.5, 0])}, "state 0, action 1: -0.5 is not"),
        ({"P": changed(P, (0, 1, 0), np.nan)}, "state 0, action 1: nan is not"),
        ({"P": sparse.csr_array(changed(P, (1, 1, 0), np.inf).reshape(6, 3))}, "state 1, action 1: .* inf"),
        ({"R": changed(R, (1, 1, 2), np.nan)}, "state 1, action 1: the reward is nan"),
        ({"R": [[0, 0], [-np.inf, 0], [0, 0]]}, "state 1, action 0: the reward is -inf"),
        ({"R": [0, 0, np.nan]}, "state 0, action 1: the reward is nan"),
        ({"P": P.swapaxes(0, 1)}, r"\(S, A, S\)"),
        ({"P": sparse.csr_array((7, 3))}, "P cannot have shape"),
        ({"P": sparse.csr_array((6, 3)), "R": sparse.csr_array((6, 3))}, "state 0, action 0: probabilities sum to 0"),
        ({"P": [[[1]], [[1, 0]]]}, "P must be real numbers"),
        ({"P": P + 0j}, "P must be real numbers"),
        ({"R": None}, "R must be real numbers"),
        ({"R": np.zeros((2, 3))}, "R cannot have shape"),
        ({"R": sparse.csr_array((3, 2))}, "R cannot have shape"),
        *[({"gamma": gamma}, "gamma must be") for gamma in (1.5, -0.1, np.nan, "0.9", None)],
        *[({"start": start}, "start") for start in (3, -1, 0.5, [0, 1], [1, 1, 0], [2, -1, 0], None, True)],
        *[({"terminal": states}, "terminal") for states in (3, [-1], [1.5], "2", [True], [0, 0, 1], [[2]])],
        *[({"actions": actions}, "actions") for actions in ((2, 2), (-1, -2), (0.5, 4), ())],
        ({"available": [[1, 1], [0, 0], [1, 1]]}, "state 1 has no available action"),
        ({"available": np.ones((2, 3))}, "available must be"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        build(**changes)


def test_an_unavailable_action_may_hold_anything():
    problem = build(changed(P, (0, 0), np.nan), changed(R, (0, 0), -np.inf), available=[[0, 1], [1, 1], [0, 0]])
    assert rows(problem) == [[], *ROWS[1:]]


@pytest.mark.parametrize("form", [np.array, lambda x: sparse.csr_array(x.reshape(6, 3))])
def test_changing_the_inputs_later_changes_nothing(form):
    inputs = {"P": form(P), "R": form(R), "start": np.array([1.0, 0, 0]), "available": np.ones((3, 2), bool)}
    inputs["terminal"] = np.array([False, False, True])
    problem = build(**inputs)
    for array in inputs.values():
        (array.data if sparse.issparse(array) else array)[...] = 0
    assert rows(problem) == ROWS and problem.start[0] == 1 and problem.terminal[2] and problem.available.all()


def test_a_problem_cannot_be_changed_behind_its_table():
    original = rl.four_by_three()
    for problem in original, copy.deepcopy(original), pickle.loads(pickle.dumps(original)):
        assert rows(problem) == rows(original)
        for name in ("gamma", "start", "terminal", "available", "n_states", "actions", "table", "grid"):
            with pytest.raises(AttributeError, match=f"build another with the {name}"):
                setattr(problem, name, 0)
        for name in ("start", "terminal", "failure", "available", "grid"):
            with pytest.raises(ValueError, match="read-only"):
                getattr(problem, name)[0] = 0


def test_outcomes_may_come_in_any_order_and_end_without_a_terminal_state():
    columns = [1, 0, 0], [1, 0.25, 0.75], [0, 1, 1], [7, 8, 9], [0, 2, 0]
    problem = rl.MDP.from_outcomes((2, 1), *columns, gamma=1)
    assert rows(problem) == [[(0.25, 1, 8.0, True), (0.75, 1, 9.0, False)], [(1.0, 0, 7.0, False)]]
    assert problem.table.ends.tolist() == [2, 0, 0]
    assert rl.MDP.from_outcomes((2, 1), *columns, gamma=1, terminal=1).table.ends.tolist() == [2, 1, 1]


def test_unrolling_moves_time_on_and_ends_at_the_horizon():
    problem = build(R=[1, 2, 10], failure=2).unroll(2)
    assert problem.outcomes(1, 0) == [(1.0, 3, 2.0, False)]
    assert problem.outcomes(4, 0) == [(1.0, 3, 2.0, True)]
    assert problem.outcomes(1, 1) == [(1.0, 5, 11.0, True)]
    assert problem.outcomes(5, 1) == [(1.0, 5, 10.0, True)]
    assert_safe(problem)


def test_a_job_that_cannot_fit_is_refused_before_it_allocates():
    tracemalloc.start()
    for make in (
        lambda: rl.MDP(*[sparse.coo_array((10**10, 10**10))] * 2, gamma=1),
        lambda: rl.MDP.from_outcomes((10**9, 4), [0], [1], [0], [0], [0], gamma=1),
        lambda: build().unroll(10**9),
    ):
        with pytest.raises(MemoryError, match="GiB"):
            make()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6


def test_a_sparse_chain_takes_memory_in_proportion_to_its_transitions():
    S = 100_000
    chain = sparse.eye_array(S, k=1, format="csr")
    tracemalloc.start()
    problem = rl.MDP(chain, -chain, gamma=1, terminal=S - 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 250 * S and problem.outcomes(S - 2, 0) == [(1.0, S - 1, -1.0, True)]


ODD = st.sampled_from([-1, 0, 1, 2, 0.5, 7, 2**32, 2**64, np.nan, np.inf, -np.inf, None, "1", True, [], [0], [[1]]])


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.integers(0, 10**6), st.booleans(), st.lists(st.tuples(st.integers(0, 99), st.booleans(), ODD), max_size=2))
def test_whatever_is_accepted_is_safe(seed, as_columns, faults):
    rng = np.random.default_rng(seed)
    S, A = rng.integers(1, 5, 2).tolist()
    chances = rng.multinomial(4, np.ones(S) / S, (S, A)) / 4
    s, a, after = chances.nonzero()
    arguments = {"gamma": 0.9, "start": np.ones(S) / S, "terminal": [S - 1], "failure": [S - 1], "actions": [A]}
    arguments["available"] = (rng.random((S, A)) < 0.7) | (np.arange(A) == 0)
    if as_columns:
        arguments |= {"shape": [S, A], "row": s * A + a, "probability": chances[s, a, after], "after": after}
        arguments |= {"reward": rng.normal(size=len(s)), "ends": rng.integers(3, size=len(s))}
    else:
        arguments |= {"P": chances, "R": rng.normal(size=(S, A, S)[: rng.integers(1, 4)])}
    for which, wholly, odd in faults:
        name = list(arguments)[which % len(arguments)]
        array = np.array(arguments[name], object)
        if not wholly and array.size:
            array[np.unravel_index(rng.integers(array.size), array.shape)] = odd
        arguments[name] = odd if wholly else array.tolist()
    try:
        problem = (rl.MDP.from_outcomes if as_columns else rl.MDP)(**arguments)
    except (ValueError, MemoryError):
        assert faults
    else:
        assert_safe(problem)
        assert_safe(problem.unroll(2))
