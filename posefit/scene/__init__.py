"""What a fit is given (`Scene`) and what it gives back (`Result`)."""
