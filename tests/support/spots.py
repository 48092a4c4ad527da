"""A detector plug-in that finds bright patches exactly. A patch's class is 1 if it is white, else 0."""

import cv2


def load(path, options):
    def detect(frame):
        if (frame[..., 0] == options.get("fail_on")).any():
            raise RuntimeError("this part of the picture cannot be read")
        mask = cv2.inRange(frame, (200,) * 3, (255,) * 3)
        outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
        boxes = []
        for outline in outlines:
            (x, y, width, height), (column, row) = cv2.boundingRect(outline), outline[0, 0]
            boxes.append((x, y, x + width, y + height, 0.9, int(frame[row, column, 0] == 255)))
        if not options.get("polygons"):
            return boxes
        polygons = [each[:, 0] if len(each) > 2 else None for each in outlines]
        return {"boxes": boxes, "polygons": polygons}

    return detect
