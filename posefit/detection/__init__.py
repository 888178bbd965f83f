"""Photos to observations. OpenCV finds a board; its corners are then refined and verified here."""
