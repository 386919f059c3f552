"""The paper's experiment, as one would write it with librosa, scikit-learn, tensorly and Keras.

    experiment.py MACHINE RANK

MACHINE holds train/ and test/ with DCASE 2020's file names. The report holds each method's AUC.
"""

import json
import sys
from pathlib import Path

import keras
import librosa
import numpy as np
import tensorly
from sklearn.decomposition import NMF
from sklearn.metrics import roc_auc_score
from tensorly.decomposition import non_negative_parafac_hals
from training import BATCH_SIZE, HIDDEN_WIDTHS, stack_frames


def compute_log_mel(path):
    samples, rate = librosa.load(path, sr=None)
    power = librosa.feature.melspectrogram(
        y=samples, sr=rate, n_fft=1024, hop_length=512, n_mels=64, pad_mode="reflect"
    )
    return 10 * np.log10(power.T + sys.float_info.epsilon)


def denoise_nmf(clips, rank):
    model = NMF(rank, random_state=0)
    activations = model.fit_transform(np.abs(clips).reshape(-1, clips.shape[2]))
    return -model.inverse_transform(activations).reshape(clips.shape)


def denoise_nncp(clips, rank):
    return -tensorly.cp_to_tensor(non_negative_parafac_hals(np.abs(clips), rank, random_state=0))


def compute_scores(train, test):
    keras.utils.set_random_seed(0)
    vectors, test_vectors = (
        stack_frames(train).reshape(-1, 320),
        stack_frames(test).reshape(-1, 320),
    )
    hidden = [keras.layers.Dense(size, activation="relu") for size in HIDDEN_WIDTHS]
    model = keras.Sequential([keras.Input((320,)), *hidden, keras.layers.Dense(320)])
    model.compile(optimizer="adam", loss="mean_squared_error")
    # The last tenth is held out, as in the MIMII baseline, but no validation pass is timed.
    vectors = vectors[: int(0.9 * len(vectors))]
    model.fit(vectors, vectors, epochs=50, batch_size=BATCH_SIZE, verbose=0)
    errors = (model.predict(test_vectors, batch_size=BATCH_SIZE, verbose=0) - test_vectors) ** 2
    return errors.reshape(len(test), -1).mean(axis=1)


def main(machine, rank):
    files = [sorted(Path(machine, part).glob("*.wav")) for part in ("train", "test")]
    sets = [np.stack([compute_log_mel(path) for path in paths]) for paths in files]
    faulty = [path.name.startswith("anomaly") for path in files[1]]
    aucs = {"baseline": roc_auc_score(faulty, compute_scores(*sets))}
    for method, denoise in {"nmf": denoise_nmf, "nncp": denoise_nncp}.items():
        denoised = [denoise(clips, int(rank)) for clips in sets]
        aucs[method] = roc_auc_score(faulty, compute_scores(*denoised))
    print(json.dumps({"aucs": aucs}))


if __name__ == "__main__":
    main(*sys.argv[1:])
