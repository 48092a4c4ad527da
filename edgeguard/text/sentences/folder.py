"""A watched folder and its journal."""

SENTENCES = {
    "changed": "The file {file} of camera {camera} changed after it had been inspected. "
    "The new picture gets a result of its own.",
    "lost": "Camera {camera} has not inspected {file}, because it was overwritten or deleted while it "
    "waited. Give each image its own name, and let edgeguard move or delete it.",
    "in_subfolder": "Camera {camera} does not inspect {file}, because it is in a subfolder. "
    "To inspect such files, set subfolders = true.",
    "unknown_kind": "Camera {camera} does not inspect {file}, because its name is not that of an image. "
    "It reads BMP, JPEG, PGM, PNG, PPM, TIFF and WebP.",
    "still_open": "Camera {camera} has not inspected {file}, because its writer keeps it open.",
    "cannot_read": "Camera {camera} has not inspected {file}, because it cannot be read: {cause}.",
    "cannot_move": "Camera {camera} has inspected {file}, but cannot move it: {cause}.",
    "cannot_delete": "Camera {camera} has inspected {file}, but cannot delete it: {cause}.",
    "journal_full": "The folder of camera {camera} holds more than {count} inspected images. A new file that "
    "has a very old date may be missed. Remove old images, or set after to move or delete them.",
    "not_mounted": "the disk or share that holds its folder is not mounted",
    "replaced": "its folder was unmounted or replaced",
    "disk_is_silent": "the disk does not answer",
    "journal_unwritable": "The journal {file} cannot be used: {cause}. Inspection goes on, but no image is "
    "moved or deleted, and after a restart some may be inspected again.",
}
