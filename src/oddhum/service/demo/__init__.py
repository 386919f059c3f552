"""The simulated site of `oddhum serve --demo`."""
