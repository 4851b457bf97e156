"""Intervals by hand and by SciPy, and tables that never average over different settings."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import robustlib as rl
from robustlib.experiments.intervals import SETTINGS, interval, leads, summary, told_apart, verdict

pytestmark = pytest.mark.filterwarnings("error")


def tidy(returns, **settings):
    table = pd.DataFrame(returns).rename_axis("trial").reset_index().melt("trial", var_name="algorithm")
    return table.assign(**{"p": 0.1, "unfinished_no_attack": 0} | settings)


def labels(table, along):
    return [label for label, _ in told_apart(table, "algorithm", [along])]


@pytest.mark.parametrize("n", [2, 3, 50])
def test_the_interval_is_scipys(n):
    values = np.random.default_rng(n).normal(size=n)
    mean, half = interval(values)
    assert (mean - half, mean + half) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_one_trial_or_an_infinite_one_has_no_interval():
    np.testing.assert_equal(interval([3]), (3, np.nan))
    np.testing.assert_equal(interval([3, -np.inf, 4]), (-np.inf, np.nan))
    assert leads(tidy({"a": [1], "b": [5]}), ["a"]).loc[0.1].tolist() == ["a", "+4.00", "unclear"]


def test_a_gap_within_the_tolerance_is_never_a_win_or_a_loss():
    assert verdict(np.array([-2.1, -2, 0, 2, 2.1]), 0.5, -200).tolist() == ["behind", *["tie"] * 3, "ahead"]
    assert verdict(np.array([0, 2.4, 2.6]), 2.5, -200).tolist() == ["unclear", "unclear", "ahead"]
    assert verdict(1, 0.5, -200, tolerance=0) == "ahead"


def test_the_summary_gives_medians_and_stuck_policies_beside_means():
    table = tidy({"SARSA": [-12, -14, -500], "Q-learning": [-9, -9, -10], "lost": [-np.inf, -9, -9]})
    table.loc[2, "unfinished_no_attack"] = 1
    got = summary(table)
    assert list(got)[:4] == [("SARSA", "mean"), ("SARSA", "median"), ("SARSA", "stuck"), ("Q-learning", "mean")]
    assert got.loc[0.1].tolist() == [-175.3, -14, 1, -9.3, -9, 0, -np.inf, -9, 1]


def test_leads_are_over_the_best_baseline_and_paired_by_trial():
    returns = {"Q-learning": [-90, -90, -90], "SARSA": [-10, -20, -30], "near": [-9, -19, -29]}
    returns |= {"noisy": [-30, -10, -23], "worse": [-14, -25, -36], "same": [-10, -20, -30]}
    row = leads(tidy(returns), [rl.QLearning(), rl.Sarsa()]).loc[0.1]
    assert row["best baseline", ""] == "SARSA"
    assert row.xs("verdict", level=1).tolist() == ["ahead", "unclear", "behind", "tie"]
    assert row["worse", "lead"] == "-5.00 ± 2.48"  # 4.303 / √3
    with pytest.raises(ValueError, match="none of .'Sarsa'"):
        leads(tidy(returns), ["Sarsa"])


def test_leads_pool_maps_once_their_column_is_dropped():
    table = pd.concat([tidy({"a": [0, 1], "b": [gain, gain + 1]}, problem=gain) for gain in (2, 4)])
    assert leads(table, ["a"])["b", "lead"].tolist() == ["+2.00 ± 0.00", "+4.00 ± 0.00"]
    assert leads(table.drop(columns="problem"), ["a"])["b", "lead"].tolist() == ["+3.00 ± 1.84"]  # 3.182 / √3


@pytest.mark.parametrize("maps", [1, 2])
@pytest.mark.parametrize("lost", [0, 5])
def test_leads_pair_by_trial_in_whatever_order_the_rows_come(maps, lost):
    a = np.r_[[-np.inf] * 2 * lost, 10.0 * np.arange(20 - 2 * lost)]
    b = np.r_[[-np.inf] * lost, 10.0 * np.arange(20 - lost) + np.arange(20 - lost) % 2]
    table = pd.concat([tidy({"a": a, "b": b})] * maps)
    assert leads(table.sample(frac=1, random_state=0), ["a"]).equals(leads(table, ["a"]))


def test_leads_with_policies_worth_minus_infinity():
    def lost(n):
        return [-np.inf] * n + [-9] * (20 - n)

    row = leads(tidy({"base": lost(10), "none": lost(0), "one more": lost(11), "all": lost(20)}), ["base"]).loc[0.1]
    assert row.xs("verdict", level=1).tolist() == ["ahead", "unclear", "behind"]
    assert row["none", "lead"] == "-inf in 0 against 10"


@pytest.mark.parametrize("setting", sorted(set(SETTINGS) - {"p"}))
def test_rows_whose_settings_differ_are_never_merged(setting):
    parts = [tidy({"Q(κ)": [value] * 2}, **{setting: x}) for x, value in [(0, -214), (0.1, -56)]]
    parts += [tidy({"base": [-100] * 2}, **{setting: x}) for x in ([0] if setting == "kappa" else [0, 0.1])]
    table = pd.concat(parts)
    assert summary(table)["Q(κ)", "mean"].to_dict() == {(0.1, 0): -214, (0.1, 0.1): -56}
    assert leads(table, ["base"]).xs("lead", axis=1, level=1).values.ravel().tolist() == [
        "-114.00 ± 0.00",
        "+44.00 ± 0.00",
    ]
    assert labels(table, "p")[:2] == [f"Q(κ), {setting}={x}" for x in (0.0, 0.1)]


def test_a_kappa_that_follows_p_is_one_line():
    table = pd.concat([tidy({"Q(κ)": [1, 2]}, p=p, kappa=p, threat=str(p)) for p in (0.1, 0.2)])
    assert labels(table, "p") == ["Q(κ)"]
    assert labels(table.assign(episodes=5), "episodes") == ["Q(κ), p=0.1", "Q(κ), p=0.2"]


def test_settings_of_mixed_kinds_and_threats_without_one_rate():
    table = pd.concat([tidy({"a": [1, 2], "b": [h == 5] * 2}, p=np.nan, horizon=h) for h in (5, "none")])
    assert summary(table.astype({"value": float}))["b", "mean"].tolist() == [1, 0]
    assert len(leads(table.astype({"value": float}), ["a"])) == 2
