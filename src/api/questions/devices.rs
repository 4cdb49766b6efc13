//! `devices`: the peaks of the built-in devices. It is the one question that needs no trace.

use crate::api::Options;
use crate::api::reply::Reply;
use crate::device::{Device, built_in};
use crate::diagnostic::Diagnostic;
use crate::output::document::Document;
use crate::output::views;

pub(crate) struct DevicesReply<'a> {
    devices: Vec<&'a Device>,
}

impl<'a> DevicesReply<'a> {
    /// The device that the options choose, or else all built-in ones.
    pub fn of(options: &'a Options) -> Self {
        let devices = match &options.settings.device {
            Some(device) => vec![device],
            None => built_in().collect(),
        };
        Self { devices }
    }
}

impl<'a> Reply for DevicesReply<'a> {
    type Row = &'a Device;

    fn rows(&self) -> &[&'a Device] {
        &self.devices
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &[]
    }

    fn document(&self) -> Document {
        views::devices::document(&self.devices)
    }
}
