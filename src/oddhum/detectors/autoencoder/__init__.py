"""The paper's detectors: an optional NMF or nnCP denoiser followed by an autoencoder."""
