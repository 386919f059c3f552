"""The median time of a training step of the paper's network, in one library.

    training.py LIBRARY FILE EPOCH_COUNT

FILE is a .npz of `frames`, (clips, frames, bands) in dB. For oddhum it may also hold `motifs`,
(bands, K), and `frames` then holds their activations.
"""

import json
import sys
import time
from itertools import pairwise
from math import ceil

import numpy as np

BATCH_SIZE = 512
HIDDEN_WIDTHS = (64, 64, 8, 64, 64)


def stack_frames(clips):
    """Map shape (clips, frames, bands) to (clips, frames − 4, 5 · bands)."""
    count = clips.shape[1] - 4
    return np.concatenate([clips[:, start : start + count] for start in range(5)], axis=2)


def create_training_vectors(clips):
    vectors = stack_frames(clips).reshape(-1, 5 * clips.shape[2])
    return vectors[: int(0.9 * len(vectors))]


def train_oddhum(data, epochs, record_time):
    from oddhum.detectors.autoencoder.optimizer import BLOCK_STEP_COUNT, train_networks
    from oddhum.detectors.autoencoder.schedule import create_paper_schedule

    def track_progress(blocks, task, total):
        for index, block in enumerate(blocks):
            yield block
            record_time(index * BLOCK_STEP_COUNT)

    frames = data["frames"]
    schedule = create_paper_schedule(len(frames) * (frames.shape[1] - 4), epochs=epochs)
    train_networks(frames, schedule, seeds=[0], motifs=data.get("motifs"), progress=track_progress)


def train_keras(data, epochs, record_time):
    import keras

    keras.utils.set_random_seed(0)
    vectors = create_training_vectors(data["frames"])
    steps, width = ceil(len(vectors) / BATCH_SIZE), vectors.shape[1]
    hidden = [keras.layers.Dense(size, activation="relu") for size in HIDDEN_WIDTHS]
    model = keras.Sequential([keras.Input((width,)), *hidden, keras.layers.Dense(width)])
    model.compile(optimizer="adam", loss="mean_squared_error")
    callback = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, _: record_time((epoch + 1) * steps)
    )
    model.fit(
        vectors, vectors, epochs=epochs, batch_size=BATCH_SIZE, verbose=0, callbacks=[callback]
    )


def train_pytorch(data, epochs, record_time):
    import torch

    torch.manual_seed(0)
    vectors = torch.from_numpy(create_training_vectors(data["frames"]))
    layers = []
    for inputs, outputs in pairwise((vectors.shape[1], *HIDDEN_WIDTHS, vectors.shape[1])):
        dense = torch.nn.Linear(inputs, outputs)
        torch.nn.init.xavier_uniform_(dense.weight)
        torch.nn.init.zeros_(dense.bias)
        layers += [dense, torch.nn.ReLU()]
    model = torch.nn.Sequential(*layers[:-1])
    adam = torch.optim.Adam(model.parameters(), lr=1e-3, eps=1e-7, fused=True)
    for epoch in range(epochs):
        for indices in torch.randperm(len(vectors)).split(BATCH_SIZE):
            batch = vectors.index_select(0, indices)
            adam.zero_grad()
            torch.nn.functional.mse_loss(model(batch), batch).backward()
            adam.step()
        record_time((epoch + 1) * ceil(len(vectors) / BATCH_SIZE))


def main(library, path, epochs):
    times_by_step = {}

    def record_time(step_count):
        times_by_step[step_count] = time.perf_counter()

    train = {"oddhum": train_oddhum, "Keras": train_keras, "PyTorch": train_pytorch}[library]
    train(dict(np.load(path)), int(epochs), record_time)
    step_seconds = np.diff(list(times_by_step.values())) / np.diff(list(times_by_step))
    print(json.dumps({"seconds": np.median(step_seconds)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
