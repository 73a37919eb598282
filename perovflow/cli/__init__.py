"""Parse, call one library function, print."""
