"""Compares edgeguard's rows with a peer's."""

import numpy as np


def assert_same_rows(name, frames, within_px=0.05, within_score=1e-4):
    """`frames` holds our rows, the peer's rows and the picture. Equal scores may come in either order."""
    worst, count = np.zeros(6), 0
    for ours, theirs, picture in frames:
        ours, theirs = np.array(ours, float).reshape(-1, 6), np.array(theirs, float).reshape(-1, 6)
        theirs[:, :4] = theirs[:, :4].clip(0, picture.shape[1::-1] * 2)
        assert len(ours) == len(theirs)
        for row in theirs:
            differences = np.abs(ours - row)
            worst = np.maximum(worst, differences[(differences @ (1, 1, 1, 1, 100, 1000)).argmin()])
        count += len(theirs)
    print(f"{name}: {count} boxes, within {worst[:4].max():.2g} px and {worst[4]:.2g} in score")
    assert count >= 10
    assert worst[:4].max() < within_px and worst[4] < within_score and worst[5] == 0
