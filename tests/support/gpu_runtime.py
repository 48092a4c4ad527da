"""A stand-in for a GPU build of onnxruntime, which computes on the CPU.

Its option names, their values, its cache files and its messages follow onnxruntime's TensorRT provider.
"""

import json
from pathlib import Path

import numpy as np
import onnxruntime

TENSORRT, CUDA, CPU = "TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"
ENGINE_FILE = "TensorrtExecutionProvider_TRTKernel_graph_0_0_sm87.engine"
TIMING_FILE = "TensorrtExecutionProvider_cache_sm87.timing"
_SWITCHES = {
    "trt_engine_cache_enable",
    "trt_timing_cache_enable",
    "trt_fp16_enable",
    "trt_layer_norm_fp32_fallback",
}
_PATHS = {"trt_engine_cache_path", "trt_timing_cache_path"}


class GpuRuntime:
    """`faults` maps a provider to how it fails: "raises", "falls back", "first run" or "takes nothing"."""

    def __init__(self):
        self.installed, self.faults, self.sessions = [TENSORRT, CUDA, CPU], {}, []
        self.builds = 0
        self.left_to_cpu = []  # operators

    def install(self, replace=setattr):
        replace(onnxruntime, "InferenceSession", lambda *args, **keys: Session(self, *args, **keys))
        replace(onnxruntime, "get_available_providers", lambda: self.installed)


class Session(onnxruntime.InferenceSession):
    def __init__(self, runtime, path, options, providers, **settings):
        self.runtime, self.asked = runtime, dict(providers)
        self.may_fall_back = True
        self.batches = []
        self.fault = runtime.faults.get(providers[0][0])
        if self.fault == "raises":
            raise RuntimeError("CUDA failure 100: no CUDA-capable device is detected")
        for name, value in self.asked.get(TENSORRT, {}).items():
            assert name in _PATHS or (name in _SWITCHES and value in ("True", "False")), name
        super().__init__(path, options, providers=[CPU], **settings)
        if self.fault is None and "trt_engine_cache_enable" in self.asked.get(TENSORRT, {}):
            self._load_or_build(self.asked[TENSORRT])
        runtime.sessions.append(self)

    def _load_or_build(self, options):
        engine = Path(options["trt_engine_cache_path"], ENGINE_FILE)
        timings = Path(options["trt_timing_cache_path"], TIMING_FILE)
        if engine.exists():
            if engine.read_text() != "engine":
                raise RuntimeError(f"TensorRT EP could not deserialize engine from cache: {engine}")
            return
        if timings.exists() and timings.read_text() != "timings":
            raise RuntimeError(f"TensorRT EP could not create timing cache: {timings}")
        self.runtime.builds += 1
        engine.write_text("engine")
        timings.write_text("timings")

    def get_providers(self):
        return list(self.asked)[1 if self.fault == "falls back" else 0 :]

    def disable_fallback(self):
        self.may_fall_back = False

    def run(self, *arguments):
        if self.fault == "first run":
            raise RuntimeError("failed to create engine from network")
        return super().run(*arguments)

    def io_binding(self):
        return CopyingBinding(self)

    def end_profiling(self):
        """The real profile, with the nodes given to the provider that would have taken them."""
        path = Path(super().end_profiling())
        taker = list(self.asked)[self.fault == "takes nothing"]
        events = json.loads(path.read_text().replace(CPU, taker))
        events += [
            {"name": f"node{number}_kernel_time", "args": {"op_name": operator, "provider": CPU}}
            for number, operator in enumerate(self.runtime.left_to_cpu)
        ]
        path.write_text(json.dumps(events))
        return str(path)


class CopyingBinding(onnxruntime.IOBinding):
    """Copies an input when it is bound, as onnxruntime does for a GPU."""

    def __init__(self, session):
        super().__init__(session)
        self.session = session

    def bind_input(self, name, device, device_id, dtype, shape, pointer):
        memory = (np.ctypeslib.as_ctypes_type(dtype) * int(np.prod(shape))).from_address(pointer)
        self.session.batches.append(shape[0])
        self.bind_cpu_input(name, np.array(memory).reshape(shape))
