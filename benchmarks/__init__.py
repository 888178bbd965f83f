"""Speed and reliability beside the peers. Run them with scripts/bench."""
