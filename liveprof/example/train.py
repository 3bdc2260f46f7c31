"""Trains a classifier of made-up texts, with NumPy alone. It has 2 problems, on purpose.

It ends with the process that started it, or after 10 minutes.
"""

import os
import time
import zlib

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]

FEATURES, CLASSES, TEXTS, WORDS = 2048, 64, 64, 400
LEARNING_RATE, LONGEST_SECONDS, KEPT_PER_SECOND = 0.5, 600, 30

random = np.random.default_rng(0)
history: list[Matrix] = []


def count_words(texts: list[str]) -> Matrix:
    counts = np.zeros((len(texts), FEATURES), np.float32)
    for row, text in enumerate(texts):
        for word in text.split():
            # The first problem: this is a loop in Python, over the same texts in every step.
            counts[row, zlib.crc32(word.encode()) % FEATURES] += 1 / WORDS
    return counts


def train_step(weights: Matrix, counts: Matrix, labels: Matrix) -> Matrix:
    scores = np.exp(counts @ weights)
    predictions: Matrix = scores / scores.sum(axis=1, keepdims=True)
    weights -= LEARNING_RATE * counts.T @ (predictions - labels)
    return predictions


def main() -> None:
    texts = [" ".join(map(str, random.zipf(1.2, WORDS))) for _ in range(TEXTS)]
    labels = np.eye(CLASSES, dtype=np.float32)[random.integers(CLASSES, size=TEXTS)]
    weights = np.zeros((FEATURES, CLASSES), np.float32)
    parent, start = os.getppid(), time.monotonic()
    print("training", flush=True)
    while os.getppid() == parent and (elapsed := time.monotonic() - start) < LONGEST_SECONDS:
        predictions = train_step(weights, count_words(texts), labels)
        while len(history) < elapsed * KEPT_PER_SECOND:
            # The second problem: nothing ever takes these out again.
            history.append(predictions.copy())


if __name__ == "__main__":
    main()
