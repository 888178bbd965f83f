"""Topics on columns that are nearly dependent, or wholly."""

import numpy as np

from posefit.explain.lesson import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    Lesson,
    draw_cost_contours,
    label,
    panels,
    path_of,
    star,
)
from posefit.regression.fit import least_squares
from posefit.regression.inputs import EPSILON
from posefit.regression.linear import LinearMethod, linear_fit
from posefit.runtime.arrays import Floats
from posefit.viewer.theme import FAINT, INK


def conditioning() -> Lesson:
    figure, (spectrum, errors) = panels(
        "Squaring spreads the singular values", "So it costs twice the digits"
    )
    rng, size = np.random.default_rng(0), 8
    left, right = (np.linalg.qr(rng.normal(size=(rows, size))).Q for rows in (60, size))
    truth, conditions = rng.normal(size=size), np.logspace(1, 13, 25)

    def matrix(condition: float) -> Floats:
        return np.asarray(left * np.geomspace(1, 1 / condition, size) @ right)

    X, numbers = matrix(1e11), np.arange(1, size + 1)
    spectrum.axhspan(1e-24, EPSILON, color=GREY, alpha=0.2, linewidth=0)
    label(spectrum, "lost in rounding", (1, EPSILON), (1, -6), FAINT)
    singular = np.linalg.svdvals(X)
    spectrum.semilogy(numbers, singular, "o-", color=BLUE, label="of $X$")
    spectrum.semilogy(numbers, singular**2, "--", color=ORANGE, linewidth=1, label="their squares")
    spectrum.semilogy(numbers, np.linalg.svdvals(X.T @ X), "o", color=ORANGE, label="of $X^TX$, as computed")
    spectrum.set(
        xlabel="largest to smallest", ylabel=r"singular value, at $\kappa = 10^{11}$", ylim=(1e-24, 10)
    )
    spectrum.legend(loc="upper right")

    for power, name, at in ((1, r"$\varepsilon \kappa$", 1e11), (2, r"$\varepsilon \kappa^2$", 1e6)):
        errors.loglog(conditions, EPSILON * conditions**power, color=GREY, linewidth=1.2, linestyle="--")
        label(errors, name, (at, EPSILON * at**power), (-6, 6), FAINT)
    digits = {}
    styles: list[tuple[LinearMethod, str, str]] = [
        ("normal", ORANGE, "o"),
        ("qr", BLUE, "o"),
        ("svd", GREEN, "x"),
    ]
    for method, colour, marker in styles:
        fits = [linear_fit(X, X @ truth, method) for X in map(matrix, conditions)]
        relative_errors = [np.linalg.norm(fit.x - truth) / np.linalg.norm(truth) for fit in fits]
        errors.loglog(
            conditions,
            relative_errors,
            marker,
            color=colour,
            label=method,
            markersize=9 if marker == "x" else 6,
        )
        digits[method] = -np.log10(np.interp(1e6, conditions, relative_errors))
    errors.set(xlabel=r"condition number $\kappa(X)$", ylabel="relative error of $x$", ylim=(1e-17, 30))
    errors.legend(loc="lower right")
    return Lesson(
        figure,
        [
            "The condition number κ is X's largest singular value over its smallest. Of a double's 16 digits, a "
            "solution loses about as many as κ has. The normal equations work on XᵀX, whose condition number is κ², "
            "and whatever falls below 10⁻¹⁶ of the largest is gone before the solving begins.",
            f"These problems have exact answers. At κ = 10⁶ the normal equations get {digits['normal']:.0f} digits and "
            f"QR gets {digits['qr']:.0f}. From about 10⁸ the first get none, while QR and the SVD, which never form "
            "XᵀX, carry on.",
        ],
    )


def rank_loss() -> Lesson:
    titles = "A valley of equal answers", "Ridge tends to the pseudoinverse", "A dropped column comes back"
    figure, (valley, ridges, comeback) = panels(*titles)
    rng, t = np.random.default_rng(0), np.linspace(0, 3, 20)
    X, y = np.column_stack([t, 0.6 * t]), 2 * t + rng.normal(0, 0.1, len(t))
    dropping, shortest, strengths = linear_fit(X, y), linear_fit(X, y, "svd"), np.logspace(-1.5, 5, 40)
    shrunk = np.array([linear_fit(X, y, ridge=ridge).x for ridge in strengths])

    draw_cost_contours(valley, X, shortest.x, (-0.5, 3.3), (-0.5, 3.7))
    valley.set_aspect("equal")
    valley.axline(tuple(dropping.x), tuple(shortest.x), color=INK, linewidth=1)
    valley.plot(*shrunk.T, ".-", color=PURPLE, linewidth=1.2)
    label(valley, "ridge", shrunk[21], (-4, 6), PURPLE)
    for fit, colour, name in ((dropping, ORANGE, "column dropped"), (shortest, GREEN, "pseudoinverse")):
        valley.plot(*fit.x, "o", color=colour, markersize=10, zorder=5)
        label(valley, name, fit.x, (10, 0), colour)

    for k, style in enumerate(("-", "--")):
        ridges.axhline(shortest.x[k], color=GREEN, linewidth=1, linestyle=style)
        ridges.semilogx(strengths, shrunk[:, k], style, color=PURPLE)
        label(ridges, f"pseudoinverse $x_{k}$", (strengths[-1], shortest.x[k]), (-1, 4), GREEN)
    ridges.set(xlabel=r"ridge $\lambda$", ylabel="coefficient", ylim=(-0.05, 1.65))

    decay = least_squares(lambda x: x[0] * np.exp(-x[1] * t), [0, 0.3], 2 * np.exp(-1.5 * t))
    path = path_of(decay)
    comeback.axvline(0, color=ORANGE, linewidth=6, alpha=0.2)
    comeback.plot(*path.T, "o-", color=BLUE)
    for k, entry in enumerate(decay.iterations[:3]):
        note = f"rank {entry.rank}" + (":\n$b$ dropped" if entry.dropped else "")
        label(
            comeback, note, path[k], (8, 8) if entry.dropped else (8, -4), ORANGE if entry.dropped else BLUE
        )
    star(comeback, decay.x)
    comeback.set(xlabel="$a$", ylabel="$b$, in $y = a \\, e^{-bt}$", xlim=(-0.15, 2.5), ylim=(0.1, 1.65))
    return Lesson(
        figure,
        [
            f"One column is 0.6 times the other, so X has rank {dropping.rank} and XᵀX has no inverse. A line of "
            f"answers fits equally well. Dropping a column picks ({dropping.x[0]:.2f}, {dropping.x[1]:.2f}). The "
            f"pseudoinverse picks the shortest, ({shortest.x[0]:.2f}, {shortest.x[1]:.2f}). Either is a choice, not a "
            f"measurement, so the verdict is {dropping.verdict}. Ridge adds λ|x|² to the cost, which gives the valley "
            "a lowest point at the price of a pull towards zero.",
            "In a nonlinear fit, rank may be lost at one point only. At a = 0 the derivative by the rate b is zero, "
            "so its column "
            "is dropped for that iteration, and a moves alone. One step on, the rank is full again, and the "
            f"verdict in the end is {decay.verdict}.",
        ],
    )
