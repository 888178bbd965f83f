"""Monte Carlo experiments: how well a set-up measures pose. `docs/reference/experiments.md` describes them."""
