"""The map reader, and the worlds that are built on grids."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import robustlib as rl
from robustlib.problems.maps import read_map

ROWS = ["S..P", ".#..", "P..G"]
TITLES = [
    "Map",
    "Lake",
    "My map",
    "# The moor",
    "Puddle map, v1.0",
    '"Étang; été"',
    "sep=;",
    "S = start",
    "Map\n" + "=" * 12,
    "7",
]
seeded = settings(derandomize=True, deadline=None, max_examples=200)


def read(source):
    return ["".join(row) for row in read_map(source)]


@st.composite
def typed(draw, rows):
    """The rows as someone might type them, or a spreadsheet save them."""
    separator = draw(st.sampled_from(["", " ", "  ", "\u00a0", ",", ", ", ";", " ; ", "\t"]))
    margin = separator * draw(st.integers(0, 2))
    quote = draw(st.sampled_from(["", '"'])) if separator in (",", ";", "\t") else ""
    indent, case = draw(st.sampled_from(["", "    ", "\t"])), draw(st.sampled_from([str.upper, str.lower]))
    lines = draw(st.lists(st.sampled_from(TITLES), max_size=1))
    for row in rows:
        lines += [draw(st.sampled_from(["", " ", margin]))] * draw(st.integers(0, 1))
        lines.append(indent + margin + separator.join(quote + cell + quote for cell in case(row)) + margin)
    end = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    return draw(st.sampled_from(["", "\ufeff"])) + end.join(lines) + end * draw(st.integers(0, 2))


@seeded
@given(st.integers(0, 999), st.integers(2, 10), st.data())
def test_a_map_reads_the_same_however_it_is_typed(seed, size, data):
    rows = rl.random_map(seed, size=size, density=0.3).split()
    assert read(data.draw(typed(rows))) == rows


@seeded
@given(st.integers(0, 2), st.integers(0, 3), st.sampled_from("xO0?é-"), st.data())
def test_a_wrong_letter_is_found_in_any_row(r, c, letter, data):
    rows = ["...P", "S#..", "P..G"]  # nothing would be missed if the first row were dropped
    rows[r] = rows[r][:c] + letter + rows[r][c + 1 :]
    with pytest.raises(ValueError, match=f"row {r + 1}, column {c + 1}"):
        read(data.draw(typed(rows)))


@seeded
@given(st.text('SGP..#x ,;\t\n\n"', max_size=12))
def test_any_text_is_refused_or_read_without_losing_a_cell(text):
    try:
        rows = read("S" + text + "G")
    except ValueError as error:
        assert "map" in str(error) or "row" in str(error)
    else:
        assert [cell for cell in "S" + text + "G" if cell in "SGP.#"] == list("".join(rows))


@pytest.mark.parametrize(
    "first",
    [
        "xxxx",
        "oooo",
        "----",
        "0000",
        ".xy.",
        "..x",
        "...xy",
        "PPPO",
        "ppp",
        "#X##",
        "..",
        "#,x,o,P",
        "P O 0 P",
        "x,x,,x",
    ],
)
def test_a_mistyped_first_row_is_not_taken_for_a_title(first):
    with pytest.raises(ValueError, match="row 1"):
        read("\n".join([first, *ROWS]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("S..\n..\n..G", "row 2 of the map has 2 cells, not 3"),
        ("S...\n...\n..G", "row 1 of the map has 4 cells"),
        ("Moor\n\nS..\n.x.\n..G", "row 2, column 2 of the map is 'x'"),
        ("S,,P\nP,,G", "row 1, column 2 of the map is empty"),
        ("S\t\n\tG", "row 1, column 2 of the map is empty"),
        ("SFFF\nFHFH\nHFFG", "row 1, column 2 of the map is 'F'"),
        ("...\n..G", "needs one start"),
        ("S..\n.SG", r"one start.*\[1, 1\], \[2, 2\]"),
        ("S..\n...", "no goal"),
        ("S.P\nPP#\n..G", "no goal, G, that can be reached"),
        ("G.\n.S", "moves go right, down or both"),
        (" \n", "no rows"),
        ("moor.txt", r"pathlib.Path\('moor.txt'\)"),
        ("maps\\moor", "looks like a file name"),
    ],
)
def test_a_faulty_map_is_told_where(text, message):
    with pytest.raises(ValueError, match=message):
        rl.puddle_world(text)


def test_files(tmp_path):
    file = tmp_path / "mon étang.csv"
    file.write_bytes('Étang,,,,\r\n,,,,\r\n"S",.,.,P,\r\n.,#,.,.,\r\nP,.,.,G,\r\n'.encode("utf-8-sig"))
    assert read(file) == ROWS
    file.write_text("SG", encoding="utf-16")
    with pytest.raises(ValueError, match="not UTF-8"):
        read(file)
    with pytest.raises(FileNotFoundError):
        read(tmp_path / "missing.txt")
    with pytest.raises(TypeError, match="got list"):
        read(ROWS)


def test_dots_that_a_word_processor_joined():
    assert read("S…\n…G") == ["S...", "...G"]


def test_moves_walls_edges_and_puddles():
    world = rl.puddle_world("\n".join(ROWS))
    assert [world.outcomes(0, a) for a in range(4)] == [[(1, after, -1, False)] for after in (0, 4, 1, 0)]
    assert world.outcomes(2, 2) == [(1, 3, -1000, True)]
    assert world.outcomes(9, 3) == [(1, 10, -1, False)]  # along the bottom edge
    assert world.outcomes(6, 3) == [(1, 11, -1, True)]
    assert np.flatnonzero(world.failure).tolist() == [3, 8] and world.actions == (2, 2)


def test_slips():
    world = rl.puddle_world("SP\n#G", slip=0.5, gamma=0.9)
    assert world.outcomes(0, 3) == [(0.25, 0, -1, False), (0.125, 1, -1000, True), (0.625, 3, -1, True)]
    assert world.gamma == 0.9


def test_the_four_by_three_world():
    world = rl.four_by_three()
    assert np.allclose(world.outcomes(6, 0), [(0.8, 2, -0.04, False), (0.1, 6, -0.04, False), (0.1, 7, -1.04, True)])
    assert np.flatnonzero(world.start).tolist() == [8] and np.flatnonzero(world.failure).tolist() == [7]


def test_a_map_is_accepted_exactly_when_moves_lead_to_its_goal():
    rng, accepted = np.random.default_rng(0), []
    for _ in range(200):
        grid = rng.choice(list("..P#"), (3, 4))
        grid.flat[rng.choice(12, 2, replace=False)] = ["S", "G"]
        cells = [tuple(np.argwhere(grid == "S")[0])]
        for r, c in cells:
            cells += [
                (i, j) for i, j in [(r + 1, c), (r, c + 1), (r + 1, c + 1)] if i < 3 and j < 4 and grid[i, j] in ".G"
            ]
        accepted.append(any(grid[cell] == "G" for cell in cells))
        if accepted[-1]:
            assert (read_map("\n".join(map("".join, grid))) == grid).all()
        else:
            with pytest.raises(ValueError, match="can be reached"):
                read_map("\n".join(map("".join, grid)))
    assert 20 < sum(accepted) < 180


def test_a_random_map_is_the_first_draw_of_its_seed_that_can_be_crossed():
    puddles = np.random.default_rng(3).random((10, 10)) < 0.12
    puddles[0, 0] = puddles[9, 9] = False
    assert ((read_map(rl.random_map(3)) == "P") == puddles).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rl.puddle_world(slip=1.5), "slip"),
        (lambda: rl.puddle_world(gamma=2), "gamma"),
        (lambda: rl.four_by_three(np.nan), "the reward is nan"),
        (lambda: rl.four_by_three("-1"), "step_reward"),
        (lambda: rl.random_map(None), "seed"),
        (lambda: rl.random_map(0, size=1), "size"),
        (lambda: rl.random_map(0, density=-1), "density"),
        (lambda: rl.random_map(0, size=100, density=1), "use a density below"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises(ValueError, match=message):
        make()
