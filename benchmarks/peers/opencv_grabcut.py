"""OpenCV's GrabCut, for segment.py. Arguments: an .npz of (picture, strokes) pairs, and the .npz to write."""

import sys
import time

import cv2
import numpy as np

ITERATIONS = 5  # as in OpenCV's tutorial


def grab_cut(picture: np.ndarray, strokes: np.ndarray) -> np.ndarray:
    labels = np.select([strokes == 255, strokes == 128], [cv2.GC_FGD, cv2.GC_BGD], cv2.GC_PR_BGD).astype(
        np.uint8
    )
    colour = cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR)
    cv2.grabCut(colour, labels, None, np.zeros((1, 65)), np.zeros((1, 65)), ITERATIONS, cv2.GC_INIT_WITH_MASK)
    return np.isin(labels, (cv2.GC_FGD, cv2.GC_PR_FGD))


cases, masks, seconds = list(np.load(sys.argv[1]).values()), [], []
grab_cut(*cases[0])
for case in cases:
    began = time.perf_counter()
    masks.append(grab_cut(*case))
    seconds.append(time.perf_counter() - began)
np.savez(sys.argv[2], *masks, seconds=seconds)
