"""Simulated streams with refits, in which each routine's true precision is known."""

import numpy as np

from hive.proxy.proof import Proof, curve_of
from hive.proxy.proving import RISK_OF_NEW

N = 1000  # sorts of call, the easiest first
PLACES = (np.arange(N) + 0.5) / N


def on_the_edge(is_serving, number, allowed, random):
    """Every threshold of every routine falls just short, though its rehearsal says otherwise."""
    return 1 - PLACES * allowed / 2, np.full(N, allowed * 1.01)


def hiding(is_serving, number, allowed, random):
    """The first that serves is sound. The later ones fall just short, where its audit seldom looks."""
    if not is_serving:
        return np.where(PLACES < 0.5, 1 - PLACES * allowed / 2, 0), np.full(N, allowed / 10)
    return np.full(N, 1 - allowed / 4), np.where(PLACES < 0.5, allowed * 2.02, 0)


def improving(is_serving, number, allowed, random):
    """Each is better than the last, and overrates itself, so that its lenient thresholds cross the edge."""
    errors = np.minimum(allowed * 12 * (PLACES * random.uniform(0.9, 1.1, N)) ** (2 + number / 2), 0.7)
    return 1 - errors * 0.6, errors


SORTS = on_the_edge, hiding, improving


def simulated(routine_at, precision, calls, seed):
    """Returns whether the promise was ever broken, and the share of the calls that were served."""
    random, proof, routines = np.random.default_rng(seed), Proof(precision, RISK_OF_NEW), []
    is_broken, n_served, n_answers, due, checked = False, 0, 0, 100, None
    sorts, (draws, lucks) = random.integers(N, size=calls).tolist(), random.random((2, calls)).tolist()
    for sort, draw, luck in zip(sorts, draws, lucks, strict=True):
        proof.calls += 1
        weight = 1
        if certificate := proof.certificate:
            chances, errors, (own, wrong) = routines[certificate.routine]
            if certificate is not checked:
                is_broken |= errors[chances >= certificate.threshold].mean() > 1 - precision
                checked = certificate
            is_served, rate = own[sort] >= certificate.threshold, proof.rate
            certificate.count(is_served)
            if is_served and draw >= rate:
                n_served += 1
                continue
            weight = 1 if is_served else rate
            if own[sort] and proof.audit(own[sort], luck >= wrong[sort], is_served):
                proof.withdraw()
        if trial := proof.trial:
            own, wrong = routines[trial.routine][2]
            proof.test(own[sort], luck >= wrong[sort], weight)
        if (n_answers := n_answers + 1) % 50 == 0:
            proof.plan()
        if n_answers >= due:
            chances, errors = routine_at(bool(certificate), len(routines), 1 - precision, random)
            routines.append((chances, errors, (chances.tolist(), errors.tolist())))
            due = n_answers * 1.2 + 50
            if trial := proof.trial_for(len(routines) - 1, curve_of(chances, random.random(N) < chances)):
                proof.begin(trial)
    return is_broken, n_served / calls
