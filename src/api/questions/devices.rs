//! `devices`: the peaks of the built-in devices. It is the one question that needs no trace.

use crate::api::Options;
use crate::api::reply::Reply;
use crate::device::{Device, built_in};
use crate::diagnostic::Diagnostic;
use crate::output::document::Document;
use crate::output::views;

pub(crate) struct DevicesReply {
    devices: Vec<Device>,
}

impl DevicesReply {
    /// The device that the options choose, or else all built-in ones.
    pub fn of(options: &Options) -> Self {
        let devices = match &options.settings.device {
            Some(device) => vec![device.clone()],
            None => built_in().cloned().collect(),
        };
        Self { devices }
    }
}

impl Reply for DevicesReply {
    type Row = Device;

    fn rows(&self) -> &[Device] {
        &self.devices
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &[]
    }

    fn document(&self) -> Document {
        views::devices::document(&Vec::from_iter(&self.devices))
    }
}
