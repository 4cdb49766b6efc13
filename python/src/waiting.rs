//! Long work runs without the GIL, and stops on Ctrl-C.

use pyo3::prelude::*;
use rooftrace::Options;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

const CHECK_EVERY: Duration = Duration::from_millis(50);
const TIME_TO_STOP: Duration = Duration::from_millis(250);

type Outcome<T> = Result<T, rooftrace::Error>;

/// How many calls on a run are being stopped. Its clones share that.
#[derive(Clone, Default)]
pub struct Interrupt(Arc<AtomicUsize>);

impl Interrupt {
    fn is_raised(&self) -> bool {
        self.0.load(Relaxed) > 0
    }

    pub fn watched_by(&self, options: Options) -> Options {
        let own = self.clone();
        options.progress(move |_| {
            if own.is_raised() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })
    }

    pub fn watching<R: Read>(&self, reader: R) -> Watched<R> {
        Watched(reader, self.clone())
    }

    /// For work that must have ended when the call returns, since it writes files or reads the caller's.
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

    /// Only reading can be stopped, so after Ctrl-C other work is left to end by itself.
    pub fn wait_or_leave<T: Send + 'static>(
        &self,
        py: Python,
        work: impl FnOnce() -> Outcome<T> + Send + 'static,
    ) -> PyResult<T> {
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || sender.send(work()).is_ok());
        self.receive(py, receiver, TIME_TO_STOP)
    }

    /// Python handles signals only on its main thread, which is why the work runs on another.
    fn receive<T: Send>(
        &self,
        py: Python,
        receiver: Receiver<Outcome<T>>,
        patience: Duration,
    ) -> PyResult<T> {
        let receiver = Mutex::new(receiver);
        let within = |limit| {
            py.detach(|| {
                receiver
                    .lock()
                    .map_or(Err(RecvTimeoutError::Disconnected), |it| {
                        it.recv_timeout(limit)
                    })
            })
        };
        let interrupt = loop {
            match within(CHECK_EVERY) {
                Ok(outcome) => return outcome.map_err(super::raised),
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(super::Error::new_err("the work ended without a result"));
                }
                Err(RecvTimeoutError::Timeout) => {
                    if let Err(interrupt) = py.check_signals() {
                        break interrupt;
                    }
                }
            }
        };
        self.0.fetch_add(1, Relaxed);
        _ = within(patience);
        self.0.fetch_sub(1, Relaxed);
        Err(interrupt)
    }
}

pub struct Watched<R>(R, Interrupt);

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_raised() {
            Err(io::Error::other("it was stopped"))
        } else {
            self.0.read(buffer)
        }
    }
}
