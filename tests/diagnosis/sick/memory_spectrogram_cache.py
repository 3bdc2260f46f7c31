"""Tag audio clips; planted: spectrograms are cached by upload id, and nothing is ever evicted."""
# expect: host-leak
# owner: cache

import itertools
import sys
import time

import numpy as np

CURED = "cured" in sys.argv
BACKLOG = 1200
LAST_LEAKY_UPLOAD = 4000  # Growth stops here, at about 1 GB, so that the host survives.
WINDOW = np.hanning(512).astype(np.float32)
rng = np.random.default_rng(0)


def make_featurizer():
    cache = {}

    def featurize(upload_id, samples):
        if upload_id in cache:
            return cache[upload_id]
        frames = np.lib.stride_tricks.sliding_window_view(samples, 512)[::256]
        spectrogram = np.log1p(np.abs(np.fft.rfft(frames * WINDOW)))  # planted
        if upload_id < LAST_LEAKY_UPLOAD:
            cache[upload_id] = spectrogram  # planted
        if CURED and len(cache) > 32:
            del cache[next(iter(cache))]
        return spectrogram

    return featurize


def main():
    featurize = make_featurizer()
    templates = rng.standard_normal((50, 257), dtype=np.float32)
    counts = np.zeros(len(templates), dtype=np.int64)
    for upload_id in itertools.count():
        samples = rng.random(64000, dtype=np.float32) - 0.5
        spectrogram = featurize(upload_id, samples)
        counts[np.einsum("tf,f->t", templates, spectrogram.mean(0)).argmax()] += 1
        if upload_id == BACKLOG:
            print("ready", flush=True)
        # Uploads that queued up before the start are handled at once, and later ones as they come.
        if upload_id >= BACKLOG:
            time.sleep(0.05)


if __name__ == "__main__":
    main()
