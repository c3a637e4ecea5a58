"""Uses a GPU through the driver alone, as the VM image has no toolkit.

With "load" it keeps the GPU busy for a minute. With "fault" it writes to an address that
is not its own, which ends only this program, and which the driver logs as an Xid error.
"""

import ctypes
import sys
import time

KERNEL = b"""
.version 6.3
.target sm_75
.address_size 64
.visible .entry store(.param .u64 address) {
    .reg .b64 %to;
    ld.param.u64 %to, [address];
    st.global.u64 [%to], %to;
    ret;
}
"""
ILLEGAL_ADDRESS = 700

cuda = ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: object) -> None:
    status = getattr(cuda, name)(*arguments)
    if status != 0:
        sys.exit(f"{name} returned {status}")


context, module, kernel = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
call("cuInit", 0)
call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
call("cuCtxSetCurrent", context)
call("cuModuleLoadData", ctypes.byref(module), KERNEL)
call("cuModuleGetFunction", ctypes.byref(kernel), module, b"store")

address = ctypes.c_uint64(8)
parameters = (ctypes.c_void_p * 1)(ctypes.addressof(address))


def launch(blocks: int) -> None:
    call("cuLaunchKernel", kernel, blocks, 1, 1, 256, 1, 1, 0, None, parameters, None)


if sys.argv[1] == "fault":
    launch(1)
    if cuda.cuCtxSynchronize() == ILLEGAL_ADDRESS:
        print("fact fault made")
else:
    call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(8))
    end = time.monotonic() + 60
    while time.monotonic() < end:
        launch(1 << 20)
        call("cuCtxSynchronize")
