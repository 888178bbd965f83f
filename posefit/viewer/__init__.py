"""Pictures of a result: the overlay, the window and the HTML report."""
