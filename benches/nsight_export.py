"""Write a synthetic export of Nsight Systems: a training loop whose operators have ranges with sizes."""

import sqlite3
from contextlib import closing
from pathlib import Path

TABLES = {
    "NVTX_EVENTS": "start, end, eventType, text, globalTid, domainId",
    "CUPTI_ACTIVITY_KIND_RUNTIME": "start, end, eventClass, globalTid, correlationId, nameId, returnValue",
    "CUPTI_ACTIVITY_KIND_KERNEL": "start, end, deviceId, contextId, streamId, correlationId, globalPid, demangledName, "
    "registersPerThread, gridX, gridY, gridZ, blockX, blockY, blockZ, staticSharedMemory, dynamicSharedMemory",
}
STRINGS = [
    "cudaLaunchKernel_v7000",
    "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64",
    "void at::native::vectorized_elementwise_kernel<(int)4, at::native::CUDAFunctor_add<c10::BFloat16>>",
]
PROCESS = 1000 << 24
THREAD = PROCESS | 1000
OPERATORS_IN_STEP = 1000
NANOSECONDS_BETWEEN_OPERATORS = 20_000


def write(path: Path, events: int) -> None:
    """Each operator is three events: its range, its launch and its kernel."""
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT)")
        database.executemany("INSERT INTO StringIds VALUES (?, ?)", enumerate(STRINGS))
        database.execute("CREATE TABLE TARGET_INFO_GPU (id, cuDevice, name, smCount)")
        database.execute("INSERT INTO TARGET_INFO_GPU VALUES (0, 0, 'NVIDIA H100 80GB HBM3', 132)")
        for table, columns in TABLES.items():
            database.execute(f"CREATE TABLE {table} ({columns})")

        def add(table: str, *values: object) -> None:
            database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", values)

        for index in range(events // 3):
            start = index * NANOSECONDS_BETWEEN_OPERATORS
            if index % OPERATORS_IN_STEP == 0:
                end = start + OPERATORS_IN_STEP * NANOSECONDS_BETWEEN_OPERATORS
                add("NVTX_EVENTS", start, end, 59, "step", THREAD, 0)
            operator, kernel = ("aten::mm", 1) if index % 2 else ("aten::add", 2)
            size = 256 * (1 + index % 5)
            name = f"{operator}, seq = {index}, op_id = {index + 1}, sizes = [[{size}, {size}], [{size}, {size}]]"
            add("NVTX_EVENTS", start + 1000, start + 12_000, 59, name, THREAD, 0)
            add("CUPTI_ACTIVITY_KIND_RUNTIME", start + 5000, start + 10_000, 0, THREAD, index + 1, 0, 0)
            place = (start + 12_000, start + 27_000, 0, 1, 7, index + 1, PROCESS)
            add("CUPTI_ACTIVITY_KIND_KERNEL", *place, kernel, 128, size, 1, 1, 128, 1, 1, 0, 4096)
