//! The profiler that recorded a trace, and how to make it record more.
//!
//! No analysis depends on the profiler. Only a message that advises a new recording does.

use super::Metadata;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Profiler {
    #[default]
    Kineto,
    Nsight,
}

impl Metadata {
    /// What to record with, to get each operator's shapes.
    pub fn setting_for_shapes(&self) -> &'static str {
        match self.profiler {
            Profiler::Kineto => "record_shapes=True",
            Profiler::Nsight => "nsys profile --pytorch=autograd-shapes-nvtx",
        }
    }

    /// What to record with, to get the operators themselves as well.
    pub fn setting_for_operators(&self) -> &'static str {
        match self.profiler {
            Profiler::Kineto => "ProfilerActivity.CPU and record_shapes=True",
            Profiler::Nsight => self.setting_for_shapes(),
        }
    }

    /// What to record with, to leave the first steps out.
    pub fn setting_for_warm_up(&self) -> &'static str {
        match self.profiler {
            Profiler::Kineto => "schedule(wait=1, warmup=2, active=3)",
            Profiler::Nsight => "nsys profile --capture-range=cudaProfilerApi",
        }
    }

    /// What to record with, to see in which module each operator ran.
    pub fn setting_for_modules(&self) -> &'static str {
        match self.profiler {
            Profiler::Kineto => "with_stack=True",
            Profiler::Nsight => {
                "nsys profile --pytorch=autograd-nvtx, and NVTX ranges around your modules"
            }
        }
    }

    /// What to record with, to see which of the user's functions was running.
    pub fn setting_for_places(&self) -> &'static str {
        match self.profiler {
            Profiler::Kineto => "with_stack=True",
            Profiler::Nsight => "NVTX ranges around your own code",
        }
    }
}
