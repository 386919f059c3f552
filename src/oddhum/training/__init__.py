"""The steps that only `fit`, `update` and `calibrate` need."""
