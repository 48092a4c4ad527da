"""Aravis's fake GigE Vision camera on loopback. A line `ADDRESS VALUE` on stdin writes a register."""

import ctypes
import sys

if __name__ == "__main__":
    aravis = ctypes.CDLL("libaravis-0.8.so.0")
    aravis.arv_gv_fake_camera_new.restype = aravis.arv_gv_fake_camera_get_fake_camera.restype = (
        ctypes.c_void_p
    )
    server = ctypes.c_void_p(aravis.arv_gv_fake_camera_new(b"127.0.0.1", b"GV01"))
    camera = ctypes.c_void_p(aravis.arv_gv_fake_camera_get_fake_camera(server))
    print("ready" if aravis.arv_gv_fake_camera_is_running(server) else "failed", flush=True)
    for line in sys.stdin:
        aravis.arv_fake_camera_write_register(camera, *map(int, line.split()))
