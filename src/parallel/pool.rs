//! The threads of a run.
//!
//! They exist only while there is work. A program may so keep any number of runs open, and one that
//! forks between two calls leaves its child no threads to wait for.

use super::lock;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::sync::{Arc, Mutex, Weak};

const MAX_THREADS: usize = 1024;
/// Each thread's stack is as large as a main thread's.
const STACK_BYTES: usize = 8 << 20;

/// A number of threads, started on demand. Calls that are under way at the same time, on a pool or
/// on its clones, share the threads.
#[derive(Clone)]
pub(crate) struct Pool {
    size: usize,
    running: Arc<Mutex<Weak<ThreadPool>>>,
}

impl Default for Pool {
    fn default() -> Self {
        Self::new(std::thread::available_parallelism().map_or(1, usize::from))
    }
}

impl Pool {
    pub fn new(size: usize) -> Self {
        Self {
            size: size.clamp(1, MAX_THREADS),
            running: Arc::default(),
        }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Runs `work` so that all parallel work inside it uses these threads.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match self.threads() {
            Some(threads) => threads.install(work),
            None => work(),
        }
    }

    /// Starts the threads unless they are running. They end when the last holder lets go. `None` if
    /// no pool can be built at all, and then the caller runs its work directly.
    fn threads(&self) -> Option<Arc<ThreadPool>> {
        let mut running = lock(&self.running);
        if let Some(threads) = running.upgrade() {
            return Some(threads);
        }
        let threads = match ThreadPoolBuilder::new()
            .num_threads(self.size)
            .stack_size(STACK_BYTES)
            .build()
        {
            Ok(threads) => threads,
            // Where the system grants no more threads, this one does the work.
            Err(_) => ThreadPoolBuilder::new()
                .num_threads(1)
                .use_current_thread()
                .build()
                .ok()?,
        };
        let threads = Arc::new(threads);
        *running = Arc::downgrade(&threads);
        Some(threads)
    }
}
