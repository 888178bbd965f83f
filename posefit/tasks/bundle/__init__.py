"""Bundle adjustment: a joint fit in which the points move. `docs/reference/bundles.md` describes its rules."""
