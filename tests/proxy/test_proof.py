"""The betting test: what it passes, what it costs of the risk, and what its audit refutes."""

import math
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom

from hive.proxy.proof import RATES, Curve, Proof, curve_of

STREAMS = runpy.run_path(str(Path(__file__).parents[2] / "bench/streams.py"))
SOUND = Curve([0.9, 0.6], [0.5, 0.8], [0.002, 0.008], 1000)


def offer(proof, routine, curve):
    if trial := proof.trial_for(routine, curve):
        proof.begin(trial)
    return trial


def on_trial(curve=SOUND, precision=0.95):
    proof = Proof(precision, 0.05)
    assert offer(proof, 1, curve)
    return proof


def proved():
    proof = on_trial()
    while proof.trial:
        proof.test(0.99, True)
    assert proof.rate == 1  # until fresh answers have agreed too
    for _ in range(10):
        proof.audit(0.99, True, True)
    return proof


def test_no_fewer_answers_pass_than_the_exact_test_needs():
    proof, n = on_trial(), 0
    while not proof.certificate:
        proof.test(0.99, True)
        n += 1
    assert math.log(0.05) / math.log(0.95) < n < 120


@pytest.mark.parametrize("weight", [1, 0.03])
def test_a_routine_at_the_edge_wins_nothing_on_average(weight):
    wealth = []
    for agrees in (True, False):
        (proof := on_trial()).test(0.99, agrees, weight)
        wealth.append(np.array(proof.trial.wealth))
    assert 0.95 * wealth[0] + 0.05 * wealth[1] == pytest.approx(np.array(on_trial().trial.wealth))


def test_a_lenient_threshold_waits_for_the_stricter_one():
    proof = on_trial(SOUND._replace(wrong=[0, 0.015]))
    assert proof.trial.first == 0
    for _ in range(500):
        proof.test(0.7, True)
    assert not proof.certificate
    while not proof.certificate:
        proof.test(0.99, True)
    assert proof.certificate.threshold == 0.6


def test_a_trial_that_passes_costs_no_risk_and_one_that_fails_costs_its_stake():
    assert proved().lost == 0
    proof = on_trial()
    stake = proof.trial.stake
    for _ in range(200):
        proof.test(0.99, False)
    proof.withdraw()
    assert proof.lost == pytest.approx(stake, rel=1e-6)


def test_failures_never_stake_more_than_the_risk_nor_use_it_up():
    proof, stakes = Proof(0.95, 0.05), []
    for number in range(100):
        assert offer(proof, number, SOUND)
        stakes.append(proof.trial.stake)
        for _ in range(60):
            proof.test(0.99, False)
    assert sum(stakes) < 0.05 and min(stakes) > 1e-7


def test_a_routine_that_would_save_nothing_is_not_tried():
    assert not Proof(0.95, 0.05).trial_for(1, Curve([0.5], [1], [0.06], 1000))
    assert not Proof(0.95, 0.05).trial_for(1, curve_of(np.zeros(9), np.ones(9, bool)))
    assert not proved().trial_for(2, SOUND._replace(served=[0.3, 0.6]))


@pytest.mark.parametrize("sort", STREAMS["SORTS"])
def test_streams_with_refits_seldom_break_the_promise(sort):
    broken, served = zip(*(STREAMS["simulated"](sort, 0.9, 1500, seed) for seed in range(20)), strict=True)
    assert sum(broken) <= binom.ppf(0.99, 20, 0.04)
    assert sort.__name__ == "on_the_edge" or np.mean(np.array(served) > 0) > 0.5


def test_a_disagreement_quickens_the_audit_and_several_refute_the_promise():
    proof = proved()
    assert proof.rate == RATES[0]
    assert not proof.audit(0.99, False, True) and proof.rate > 5 * RATES[0]
    assert not any(proof.audit(0.99, True, True) for _ in range(10)) and proof.rate == RATES[0]
    assert [proof.audit(0.99, False, True) for _ in range(4)][-1]


def test_a_slight_fall_is_refuted_in_the_end_and_a_kept_promise_is_not():
    def is_refuted(every):
        proof = proved()
        return any(proof.audit(0.99, n % every > 0, True) for n in range(3000))

    assert is_refuted(10) and not is_refuted(20)


def test_the_calls_that_it_declines_refute_nothing():
    proof = proved()
    assert not any(proof.audit(0.7, False, False) for _ in range(100)) and proof.rate == 1
