//! Runs the command, and builds synthetic traces small enough to work out by arithmetic.

#![allow(dead_code, reason = "each test binary uses its own part")]

pub mod small_traces;

use serde_json::{Value, json};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

pub const BINARY: &str = env!("CARGO_BIN_EXE_rooftrace");
pub const SAMPLE: &str = "testdata/sample.json.gz";
pub const CLEAN: &str = "testdata/cases/clean.json";

pub fn command(args: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(args).env_remove("SLURM_ARRAY_TASK_ID");
    command
}

pub fn run(args: &[&str], status: i32) -> Output {
    let output = command(args).output().unwrap();
    assert_eq!(
        output.status.code(),
        Some(status),
        "{args:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    output
}

/// Pipes `input` into the command, which must succeed.
pub fn run_with_stdin(args: &[&str], input: &[u8]) -> Output {
    let mut child = command(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{args:?}: {output:?}");
    output
}

pub fn stdout(args: &[&str]) -> String {
    String::from_utf8(run(args, 0).stdout).unwrap()
}

pub fn stderr(args: &[&str], status: i32) -> String {
    String::from_utf8(run(args, status).stderr).unwrap()
}

pub fn ask(args: &[&str]) -> Value {
    serde_json::from_str(&stdout(&[args, &["--format", "json"]].concat())).unwrap()
}

pub fn rows(args: &[&str]) -> Vec<Value> {
    ask(args)["rows"].as_array().unwrap().clone()
}

pub fn column(rows: &[Value], key: &str) -> Value {
    rows.iter().map(|row| row[key].clone()).collect()
}

/// A column of a batch's `traces.csv`.
pub fn listed(folder: &str, column: &str) -> Vec<String> {
    let mut reader = csv::Reader::from_path(format!("{folder}/traces.csv")).unwrap();
    reader
        .deserialize()
        .map(
            |row: csv::Result<std::collections::HashMap<String, String>>| {
                row.unwrap()[column].clone()
            },
        )
        .collect()
}

pub fn codes(document: &Value) -> Vec<&str> {
    document["diagnostics"]
        .as_array()
        .unwrap()
        .iter()
        .map(|found| found["code"].as_str().unwrap())
        .collect()
}

pub fn read_json(path: impl AsRef<Path>) -> Value {
    let bytes = std::fs::read(path).unwrap();
    if bytes.starts_with(&[0x1f, 0x8b]) {
        // This decoder stops after one member, and checks the checksum.
        return serde_json::from_reader(std::io::BufReader::new(flate2::read::GzDecoder::new(
            &bytes[..],
        )))
        .unwrap();
    }
    serde_json::from_slice(&bytes).unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
pub fn assert_near(got: &Value, want: f64) {
    assert!(
        got.as_f64()
            .is_some_and(|got| (got - want).abs() <= 1e-3 * want.abs()),
        "{got} is not {want}"
    );
}

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        let path = PathBuf::from(self.path(name));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
        self.path(name)
    }

    pub fn copy_folder(&self, source: &str, name: &str) {
        for file in walkdir::WalkDir::new(source)
            .into_iter()
            .flatten()
            .filter(|entry| entry.path().is_file())
        {
            let inside = file.path().strip_prefix(source).unwrap().display();
            self.write(
                &format!("{name}/{inside}"),
                std::fs::read(file.path()).unwrap(),
            );
        }
    }

    pub fn list(&self, folder: &str) -> Vec<String> {
        let mut names: Vec<String> = std::fs::read_dir(self.path(folder))
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }
}

pub const BF16: &str = "c10::BFloat16";

/// The `args` of an operator whose inputs are all tensors of one type.
pub fn tensors(dtype: &str, dims: &[&[u64]]) -> Value {
    json!({"Input Dims": dims, "Input type": vec![dtype; dims.len()]})
}

/// A synthetic trace of an H100: 989.4 TFLOP/s in bf16, 3350 GB/s. Times are microseconds.
pub struct Synthetic {
    pub root: Value,
    pub device: u64,
    next_id: u64,
}

impl Synthetic {
    pub fn new() -> Self {
        let device =
            json!({"id": 0, "name": "NVIDIA H100 80GB HBM3", "numSms": 132, "warpSize": 32});
        Self {
            root: json!({"deviceProperties": [device], "traceEvents": []}),
            device: 0,
            next_id: 100,
        }
    }

    pub fn event(&mut self, cat: &str, name: &str, [ts, dur]: [f64; 2], args: Value) -> &mut Self {
        let (pid, tid) = if cat == "kernel" || cat.starts_with("gpu_") {
            (self.device, 7)
        } else {
            (50, 50)
        };
        let event = json!({"ph": "X", "cat": cat, "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args});
        self.root["traceEvents"].as_array_mut().unwrap().push(event);
        self
    }

    pub fn op(&mut self, name: &str, span: [f64; 2], args: Value) -> &mut Self {
        self.event("cpu_op", name, span, args)
    }

    pub fn range(&mut self, name: &str, span: [f64; 2]) -> &mut Self {
        self.event("user_annotation", name, span, json!({}))
    }

    /// An API call at `at`, and the kernels or memsets that it launches.
    pub fn call(&mut self, api: &str, at: f64, kernels: &[(&str, [f64; 2])]) -> &mut Self {
        self.next_id += 1;
        let args = json!({"correlation": self.next_id, "device": self.device});
        for (name, span) in kernels {
            let cat = [
                ("Memset", "gpu_memset"),
                ("Memcpy", "gpu_memcpy"),
                ("", "kernel"),
            ]
            .iter()
            .find(|(start, _)| name.starts_with(start))
            .unwrap()
            .1;
            self.event(cat, name, *span, args.clone());
        }
        self.event("cuda_runtime", api, [at, 1.0], args)
    }

    pub fn launch(&mut self, at: f64, kernel: &str, span: [f64; 2]) -> &mut Self {
        self.call("cudaLaunchKernel", at, &[(kernel, span)])
    }

    /// An operator at `at` that launches one kernel.
    pub fn run(
        &mut self,
        name: &str,
        at: f64,
        args: Value,
        kernel: &str,
        span: [f64; 2],
    ) -> &mut Self {
        self.op(name, [at, 4.0], args)
            .launch(at + 1.0, kernel, span)
    }

    /// A product of two 1000×1000 bf16 matrices: 2 GFLOP and 6 MB.
    pub fn mm(&mut self, at: f64, span: [f64; 2]) -> &mut Self {
        self.run(
            "aten::mm",
            at,
            tensors(BF16, &[&[1000, 1000], &[1000, 1000]]),
            "gemm",
            span,
        )
    }

    pub fn save(&self, scratch: &Scratch, name: &str) -> String {
        scratch.write(name, serde_json::to_string_pretty(&self.root).unwrap())
    }
}

/// A child inherits the signals that are ignored, as they are in a shell's background job or under
/// nohup.
#[cfg(unix)]
#[allow(unsafe_code, reason = "no safe call resets a signal in a child")]
pub fn hearing_signals(mut command: Command) -> Command {
    use std::os::unix::process::CommandExt;
    let restore = || {
        for signal in [libc::SIGINT, libc::SIGHUP] {
            // SAFETY: `signal` may be called between fork and exec.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        Ok(())
    };
    // SAFETY: the closure neither allocates nor locks.
    unsafe { command.pre_exec(restore) };
    command
}
