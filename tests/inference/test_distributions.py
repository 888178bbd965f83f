import math

import pytest
from scipy import stats

from posefit.inference import distributions
from posefit.inference.assumptions import log_chance
from posefit.inference.distributions import f_score
from posefit.solver import losses


@pytest.mark.parametrize("dof", [2, 4, 10, 100, 10_000])
def test_quantiles_agree_with_scipy(dof):
    exact = stats.t.isf(stats.norm.sf(1.96), dof)
    assert 0.999 <= distributions.student_quantile(1.96, dof) / exact < 1.05
    exact = stats.chi2.isf(stats.norm.sf(3.5), dof) / dof
    assert distributions.variance_ratio_quantile(3.5, dof) == pytest.approx(exact, rel=0.05)
    assert distributions.pair_quantile(1e-3, dof) == pytest.approx(2 * stats.f.isf(1e-3, 2, dof))


@pytest.mark.parametrize("loss", losses.LOSSES.values(), ids=losses.LOSSES)
@pytest.mark.parametrize("square", [0.5, 30.0])
def test_a_weight_is_the_root_of_the_losses_slope(loss, square):
    below, above = (losses.loss_and_weight(loss, 2.0, square + step)[0] for step in (-1e-6, 1e-6))
    assert losses.loss_and_weight(loss, 2.0, square)[1] ** 2 == pytest.approx((above - below) / 2e-6)


@pytest.mark.parametrize("chance", [0.02, 5e-4, 1e-12])
@pytest.mark.parametrize(("count", "dof"), [(1, 1), (3, 2), (1, 10), (5, 1), (3, 30), (12, 2000), (1, 1e6)])
def test_the_chance_of_a_decrease_is_the_tail_of_the_f_distribution(count, dof, chance):
    decrease = 0.3 * count * stats.f.isf(chance, count, dof)
    assert log_chance(decrease, count, 0.3, dof) == pytest.approx(math.log(chance), abs=1e-3)


@pytest.mark.parametrize(("top", "bottom"), [(1, 10), (1, 200), (3, 30), (12, 2000)])
def test_an_f_score_has_about_the_tail_of_the_f_distribution(top, bottom):
    assert f_score(stats.f.isf(stats.norm.sf(3.3), top, bottom), top, bottom) == pytest.approx(3.3, abs=0.2)


@pytest.mark.parametrize("chance", [0.4, 0.025, 5e-4, 1e-9])
def test_normal_quantile(chance):
    assert distributions.normal_quantile(chance) == pytest.approx(stats.norm.isf(chance), rel=1e-12)
