//! The progress bar on standard error. It counts bytes read or, in a batch, files.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::time::{Duration, Instant};

/// Work that ends sooner than this shows no bar.
const QUIET_START: Duration = Duration::from_millis(300);

/// A bar that appears only once the work has taken a while. Its clones share one bar.
#[derive(Clone)]
pub(super) struct Progress {
    bar: ProgressBar,
    started: Instant,
}

impl Progress {
    /// A hidden bar that counts bytes.
    pub fn new() -> Self {
        let bar = ProgressBar::with_draw_target(Some(0), ProgressDrawTarget::hidden());
        Self {
            bar: bar.with_style(style("{bar:30} {decimal_bytes} read, {eta} left")),
            started: Instant::now(),
        }
    }

    /// Makes the bar count files instead of bytes.
    pub fn count_files(&self) {
        self.bar
            .set_style(style("{bar:30} {pos}/{len} files, {eta} left"));
    }

    /// Adds to the work that is expected.
    pub fn expect(&self, amount: u64) {
        self.bar.inc_length(amount);
    }

    /// Adds to the work that is done.
    pub fn advance(&self, amount: u64) {
        if self.bar.is_hidden() && !self.bar.is_finished() && self.started.elapsed() > QUIET_START {
            // indicatif draws there only if it is a terminal.
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(amount);
    }

    /// Hides the bar while `print` runs.
    pub fn suspend(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }

    /// Removes the bar for good.
    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}
