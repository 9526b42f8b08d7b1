"""Which candidate the next attempt goes to."""
