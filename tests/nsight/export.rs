//! Writes a synthetic export of an H100. Times are given in microseconds, as `[start, duration]`.

use crate::common::Scratch;
use rusqlite::{Connection, params};

pub const BF16_GEMM: &str = "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64";
pub const NCCL_KERNEL: &str =
    "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096>)";
pub const SECRET: &str = "TOKEN=planted-value";

const NCCL_DOMAIN: i64 = 3;

/// The columns are in another order than in real exports, which must make no difference.
const TABLES: &str = "
    CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);
    CREATE TABLE META_DATA_CAPTURE (name TEXT, value TEXT);
    CREATE TABLE TARGET_INFO_SESSION_START_TIME (utcEpochNs INTEGER);
    CREATE TABLE TARGET_INFO_GPU (name TEXT, id INTEGER, cuDevice INTEGER, smCount INTEGER);
    CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (nameId, start, end, globalTid, correlationId);
    CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL
        (demangledName, start, end, globalPid, correlationId, deviceId, streamId, graphNodeId);
    CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY
        (start, end, globalPid, correlationId, deviceId, streamId, bytes, copyKind, srcKind, dstKind);
    CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE (start, end, globalPid, correlationId, deviceId, streamId, graphId);
    CREATE TABLE NVTX_EVENTS (text, start, end, globalTid, eventType, domainId, jsonText);
    INSERT INTO TARGET_INFO_SESSION_START_TIME VALUES (1700000000000000000);
    INSERT INTO TARGET_INFO_GPU VALUES
        ('Some display adapter', 0, 0, 0), ('NVIDIA H100 80GB HBM3', 1, 0, 132), ('NVIDIA H100 80GB HBM3', 2, 1, 132);
";

pub struct Export {
    pub database: Connection,
    pub path: String,
    process: i64,
    /// The thread of later events.
    pub thread: i64,
    gpu: i64,
    correlation: i64,
}

fn nanoseconds([start, duration]: [i64; 2]) -> (i64, i64) {
    (start * 1000, (start + duration) * 1000)
}

impl Export {
    pub fn new(scratch: &Scratch, name: &str) -> Self {
        let path = scratch.write(name, "");
        let database = Connection::open(&path).unwrap();
        database
            .execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF;")
            .unwrap();
        database.execute_batch(TABLES).unwrap();
        database
            .execute(
                "INSERT INTO META_DATA_CAPTURE VALUES ('ENVIRONMENT_VARIABLE', ?)",
                [SECRET],
            )
            .unwrap();
        let export = Self {
            database,
            path,
            process: 100,
            thread: 1,
            gpu: 0,
            correlation: 0,
        };
        export.string(SECRET);
        export
    }

    /// Later events belong to this process, whose correlation ids start anew.
    pub fn process(&mut self, process: i64, gpu: i64) -> &mut Self {
        (self.process, self.gpu, self.correlation) = (process, gpu, 0);
        self
    }

    fn string(&self, text: &str) -> i64 {
        self.database
            .execute("INSERT INTO StringIds (value) VALUES (?)", [text])
            .unwrap();
        self.database.last_insert_rowid()
    }

    fn global_pid(&self) -> i64 {
        (1 << 48) | (self.process << 24)
    }

    fn global_tid(&self) -> i64 {
        self.global_pid() | self.thread
    }

    pub fn call(&mut self, name: &str, span: [i64; 2]) -> &mut Self {
        self.correlation += 1;
        let (start, end) = nanoseconds(span);
        let values = params![
            self.string(name),
            start,
            end,
            self.global_tid(),
            self.correlation
        ];
        self.database
            .execute(
                "INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (?, ?, ?, ?, ?)",
                values,
            )
            .unwrap();
        self
    }

    /// A kernel of the latest call. `node` is its id in a graph, if it has one.
    pub fn kernel(&mut self, name: &str, span: [i64; 2], node: Option<i64>) -> &mut Self {
        let (start, end) = nanoseconds(span);
        let values = params![
            self.string(name),
            start,
            end,
            self.global_pid(),
            self.correlation,
            self.gpu,
            node
        ];
        self.database
            .execute(
                "INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (?, ?, ?, ?, ?, ?, 7, ?)",
                values,
            )
            .unwrap();
        self
    }

    pub fn launch(&mut self, at: i64, kernel: &str, span: [i64; 2]) -> &mut Self {
        self.call("cudaLaunchKernel_v7000", [at, 1])
            .kernel(kernel, span, None)
    }

    /// A copy from pageable memory to the GPU.
    pub fn upload(&mut self, at: i64, bytes: i64, span: [i64; 2]) -> &mut Self {
        self.call("cudaMemcpyAsync_v3020", [at, 1]);
        let (start, end) = nanoseconds(span);
        let values = params![
            start,
            end,
            self.global_pid(),
            self.correlation,
            self.gpu,
            bytes
        ];
        self.database
            .execute(
                "INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (?, ?, ?, ?, ?, 7, ?, 1, 0, 2)",
                values,
            )
            .unwrap();
        self
    }

    /// A graph's replay as one row, as `nsys` records it by default.
    pub fn replay(&mut self, at: i64, span: [i64; 2]) -> &mut Self {
        self.call("cudaGraphLaunch_v10000", [at, 1]);
        let (start, end) = nanoseconds(span);
        let values = params![start, end, self.global_pid(), self.correlation, self.gpu];
        self.database
            .execute(
                "INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE VALUES (?, ?, ?, ?, ?, 7, 4)",
                values,
            )
            .unwrap();
        self
    }

    fn nvtx(
        &mut self,
        text: &str,
        span: [i64; 2],
        event_type: i64,
        domain: i64,
        json: Option<&str>,
    ) -> &mut Self {
        let (start, end) = nanoseconds(span);
        let values = params![
            text,
            start,
            end,
            self.global_tid(),
            event_type,
            domain,
            json
        ];
        self.database
            .execute(
                "INSERT INTO NVTX_EVENTS VALUES (?, ?, ?, ?, ?, ?, ?)",
                values,
            )
            .unwrap();
        self
    }

    pub fn range(&mut self, text: &str, span: [i64; 2]) -> &mut Self {
        self.nvtx(text, span, 59, 0, None)
    }

    pub fn nccl_range(&mut self, text: &str, span: [i64; 2], payload: Option<&str>) -> &mut Self {
        self.nvtx("NCCL", [0, 0], 75, NCCL_DOMAIN, None)
            .nvtx(text, span, 59, NCCL_DOMAIN, payload)
    }

    /// A product of two 1000×1000 matrices in bf16: 2 GFLOP and 6 MB.
    pub fn mm(&mut self, at: i64, span: [i64; 2]) -> &mut Self {
        let name = format!(
            "aten::mm, op_id = {}, sizes = [[1000, 1000], [1000, 1000]]",
            at + 1
        );
        self.range(&name, [at, 4]).launch(at + 1, BF16_GEMM, span)
    }
}
