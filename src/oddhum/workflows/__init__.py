"""The demo, fleet training and tensor decomposition workflows."""
