"""Monte Carlo experiments: how well a set-up measures pose. `docs/experiments.md` describes them."""
