"""What a campaign chooses among, each kind in a file of its own."""
