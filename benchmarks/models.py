"""`least_squares` and `linear_fit` beside SciPy and NumPy: certified digits, and time."""

from collections import Counter

import numpy as np
import scipy.optimize

import posefit
from benchmarks import nist
from benchmarks.timing import race, report

TUNED = {"jac": "3-point", "x_scale": "jac", "ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "max_nfev": 10_000}


def _ours(cases, **options):
    return [posefit.least_squares(case.model, start, case.y, **options).x for case, start in cases]


def _scipy(cases, **options):
    with np.errstate(all="ignore"):
        return [
            scipy.optimize.least_squares(lambda x, case=case: case.model(x) - case.y, start, **options).x
            for case, start in cases
        ]


def _decay(count):
    times = np.linspace(0, 4, count)

    def model(x):
        return x[0] * np.exp(-x[1] * times) + x[2]

    y = model([3, 1.2, 0.5]) + np.random.default_rng(0).normal(0, 0.05, count)
    return nist.Certified(model, y, None, None), [1.0, 0.5, 0.0]


def nonlinear():
    """least_squares with no Jacobian, against scipy.optimize.least_squares"""
    for count in (50, 100_000):
        cases = [_decay(count)]
        times = race(lambda cases=cases: _ours(cases), lambda cases=cases: _scipy(cases))
        report(f"a decay, {count:,} points", *times, "SciPy's defaults")
    if not nist.DATA.is_dir():
        return
    cases = [(case, start) for case in map(nist.nonlinear, nist.MODELS) for start in case.starts]
    runners = {
        "posefit": lambda: _ours(cases),
        "posefit, restarts=0": lambda: _ours(cases, restarts=0),
        "SciPy": lambda: _scipy(cases),
        "SciPy, tuned": lambda: _scipy(cases, **TUNED),
    }
    for (name, runner), seconds in zip(runners.items(), race(*runners.values(), rounds=2), strict=True):
        digits = np.array([nist.digits(x, case.x) for x, (case, _) in zip(runner(), cases, strict=True)])
        solved = (
            f"{np.count_nonzero(digits >= 6)} of {len(cases)} to 6 digits, the worst to {digits.min():.1f}"
        )
        print(f"  NIST, {name:<20} {seconds:5.2f} s   {solved}", flush=True)


def linear():
    """linear_fit against numpy.linalg.lstsq"""
    rng = np.random.default_rng(0)
    for shape in ((100, 5), (100_000, 20)):
        X, y = rng.normal(size=shape), rng.normal(size=shape[0])
        times = race(lambda X=X, y=y: posefit.linear_fit(X, y), lambda X=X, y=y: np.linalg.lstsq(X, y))
        report(f"{shape[0]:,} × {shape[1]}", *times)
    for name in nist.LINEAR if nist.DATA.is_dir() else ():
        case = nist.linear(name)
        found = {
            method: posefit.linear_fit(case.model, case.y, method).x for method in ("qr", "svd", "normal")
        }
        found["lstsq"] = np.linalg.lstsq(case.model, case.y)[0]
        print(f"  {name:<9} digits:", *(f"  {key} {nist.digits(x, case.x):4.1f}" for key, x in found.items()))


def verdicts():
    """NIST's problems, started with each parameter a random factor of about 2 off"""
    rng, counts = np.random.default_rng(0), Counter()
    for case in map(nist.nonlinear, nist.MODELS if nist.DATA.is_dir() else ()):
        lowest = np.sum((case.y - case.model(case.x)) ** 2) / 2
        for factors in np.exp(0.7 * rng.normal(size=(6, len(case.x)))):
            fit = posefit.least_squares(case.model, case.x * factors, case.y)
            counts["the lowest" if fit.cost < 1.001 * lowest + 1e-20 else "another", fit.verdict] += 1
    for (minimum, verdict), count in sorted(counts.items()):
        print(f"  at {minimum} minimum, {verdict}: {count}")
