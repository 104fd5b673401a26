"""A reference in NumPy, with an integer input and two results: each row's loss and best class."""

import numpy as np


def reference(logits, labels):
    totals = np.logaddexp.reduce(logits, axis=1)
    return totals - logits[np.arange(len(labels)), labels], logits.argmax(axis=1)


def inputs(shape, dtype):
    rows, classes = shape
    return np.random.randn(rows, classes), np.random.randint(classes, size=rows)
