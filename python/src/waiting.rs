//! Runs long work without the GIL, and stops waiting for it on Ctrl-C.
//!
//! Python handles signals only on its main thread, and only when it is asked to. So the work runs
//! on another thread, while the caller's thread waits and looks for a signal now and then:
//!
//! ```text
//! caller:  wait, check, wait, check, Ctrl-C: set the flag, wait for the work, clear it, raise
//! work:    read, read, read, read, read, see the flag and fail
//! ```
//!
//! Only reading looks at the flag. Other work runs to its end.

use crate::errors::to_python;
use pyo3::prelude::*;
use rooftrace::Options;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// How often the waiting thread looks for a signal.
const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// After Ctrl-C, work that may be left behind gets this long to see the flag and stop.
const TIME_TO_STOP: Duration = Duration::from_millis(250);

type Outcome<T> = Result<T, rooftrace::Error>;

/// The flag that stops a run's reading. Its clones share it.
#[derive(Clone, Default)]
pub struct Interrupt {
    /// The flag is a count, because several threads may be stopping calls on one run.
    calls_being_stopped: Arc<AtomicUsize>,
}

impl Interrupt {
    fn is_raised(&self) -> bool {
        self.calls_being_stopped.load(Relaxed) > 0
    }

    /// Makes reading a trace with `options` fail while the flag is set.
    pub fn watched_by(&self, options: Options) -> Options {
        let interrupt = self.clone();
        options.progress(move |_| {
            if interrupt.is_raised() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })
    }

    /// Makes `reader` fail while the flag is set.
    pub fn watching<R: Read>(&self, reader: R) -> WatchedReader<R> {
        WatchedReader {
            reader,
            interrupt: self.clone(),
        }
    }

    /// Runs work that must have ended when the call returns, since it writes files or reads the
    /// caller's file object.
    pub fn wait_for<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce() -> Outcome<T> + Send,
    ) -> PyResult<T> {
        let (sender, receiver) = mpsc::channel();
        thread::scope(|scope| {
            scope.spawn(move || sender.send(work()));
            self.receive(py, receiver, Duration::MAX)
        })
    }

    /// Runs work that, after Ctrl-C, is left to end by itself in the background.
    pub fn wait_or_leave<T: Send + 'static>(
        &self,
        py: Python,
        work: impl FnOnce() -> Outcome<T> + Send + 'static,
    ) -> PyResult<T> {
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || {
            // Sending fails only if the caller has left, and then nobody wants the outcome.
            let _ = sender.send(work());
        });
        self.receive(py, receiver, TIME_TO_STOP)
    }

    /// Waits for the outcome. On a signal, it gives the work `time_to_stop`, and then raises the
    /// signal's exception.
    fn receive<T: Send>(
        &self,
        py: Python,
        receiver: Receiver<Outcome<T>>,
        time_to_stop: Duration,
    ) -> PyResult<T> {
        // Releasing the GIL needs a reference that is `Send`, which one to a bare receiver is not.
        let receiver = Mutex::new(receiver);
        loop {
            match receive_without_gil(py, &receiver, SIGNAL_CHECK_INTERVAL) {
                Ok(outcome) => return outcome.map_err(to_python),
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(to_python("the work ended without a result"));
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
            if let Err(exception) = py.check_signals() {
                self.calls_being_stopped.fetch_add(1, Relaxed);
                // Whatever the work still gives, the caller gets the exception.
                let _ = receive_without_gil(py, &receiver, time_to_stop);
                self.calls_being_stopped.fetch_sub(1, Relaxed);
                return Err(exception);
            }
        }
    }
}

fn receive_without_gil<T: Send>(
    py: Python,
    receiver: &Mutex<Receiver<T>>,
    timeout: Duration,
) -> Result<T, RecvTimeoutError> {
    py.detach(|| match receiver.lock() {
        Ok(receiver) => receiver.recv_timeout(timeout),
        Err(_) => Err(RecvTimeoutError::Disconnected),
    })
}

/// A reader that fails while its run is being stopped.
pub struct WatchedReader<R> {
    reader: R,
    interrupt: Interrupt,
}

impl<R: Read> Read for WatchedReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.interrupt.is_raised() {
            return Err(io::Error::other("it was stopped"));
        }
        self.reader.read(buffer)
    }
}
