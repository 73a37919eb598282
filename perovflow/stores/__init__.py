"""maggma stores, and a campaign's view of them."""
