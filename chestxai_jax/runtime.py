"""Process-wide settings of XLA and the allocator, and what they mean for precision."""

import functools
import os
import platform
from pathlib import Path

import jax

from chestxai_jax.allocator import keep_freed_memory
from input_pipeline import cache_dir

_ONEDNN = "--xla_cpu_experimental_onednn_custom_call=true"
# An unknown flag aborts the process, so each version of jaxlib gets only flags that it is known to have.
# YNNPACK's weight gradients and reductions are slow; oneDNN's convolutions make bfloat16 pay.
_CPU_FLAGS = {
    "0.10": ["--xla_cpu_experimental_ynn_fusion_type=-individual_convolution"],
    "0.11": [_ONEDNN, "--xla_cpu_experimental_ynn_fusion_type="],
    "0.12": [_ONEDNN, "--xla_cpu_experimental_ynn_fusion_type="],
}
_LINUX_X86 = (platform.system(), platform.machine()) == ("Linux", "x86_64")


def xla_flags(jax_version: str, users: str) -> str:
    """Our flags for this version, less any that the user has set, and then the user's."""
    ours = _CPU_FLAGS.get(".".join(jax_version.split(".")[:2]), [])
    return " ".join([*(flag for flag in ours if flag.split("=")[0] not in users), *users.split()])


@functools.cache
def configure() -> None:
    """Call before JAX's first computation; later, results are the same but the CPU is slower."""
    if _LINUX_X86:
        os.environ["XLA_FLAGS"] = xla_flags(jax.__version__, os.environ.get("XLA_FLAGS", ""))
    keep_freed_memory()
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_dir("compiled")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def resolve_precision(precision: str) -> str:
    """`auto` is bfloat16 where the hardware and this XLA run it faster than float32."""
    if precision != "auto":
        return precision
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        fast = _LINUX_X86 and _ONEDNN in os.environ.get("XLA_FLAGS", "") and "avx512_bf16" in _cpu_info()
    else:
        # NVIDIA's cards have bfloat16 units from capability 8 on; other accelerators give no such number.
        major = getattr(device, "compute_capability", "").split(".")[0]
        fast = not major.isdigit() or int(major) >= 8
    return "bfloat16" if fast else "float32"


def _cpu_info() -> str:
    return Path("/proc/cpuinfo").read_text()


def describe_hardware() -> str:
    device = jax.local_devices()[0]
    if device.platform != "cpu":
        return f"{jax.device_count()} x {device.device_kind}"
    lines = _cpu_info().splitlines() if _LINUX_X86 else []
    name = next((line.split(": ")[1] for line in lines if line.startswith("model name")), platform.machine())
    return f"{name} CPU, {os.cpu_count()} cores"
