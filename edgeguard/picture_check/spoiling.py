"""Spoils a picture on purpose, to find out what a check or a model can stand."""

import cv2
import numpy as np

from edgeguard.picture_check.measuring import Picture


def blur(picture: Picture, share_of_width: float) -> Picture:
    return cv2.GaussianBlur(picture, (0, 0), share_of_width * picture.shape[1])


def motion_blur(picture: Picture, share_of_width: float, *, is_down: bool = False) -> Picture:
    length = max(2, round(share_of_width * picture.shape[1]))
    return cv2.blur(picture, (1, length) if is_down else (length, 1))


def light(picture: Picture, factor: float) -> Picture:
    return cv2.convertScaleAbs(picture, alpha=factor)


def haze(picture: Picture, share_lost: float) -> Picture:
    mean = float(np.mean(picture[::4, ::4]))
    return cv2.convertScaleAbs(picture, alpha=1 - share_lost, beta=share_lost * mean)


def cover(picture: Picture, share_of_width: float, level: int = 30) -> Picture:
    covered = picture.copy()
    covered[:, : round(share_of_width * picture.shape[1])] = level
    return covered
