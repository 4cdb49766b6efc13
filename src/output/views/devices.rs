//! The screen of `devices`: the built-in devices with their peaks.

use crate::device::{Device, Unit};
use crate::output::document::{Cell, Document, TableBuilder};

const PEAK_COLUMNS: [(&str, Unit); 8] = [
    ("fp64", Unit::Fp64Vector),
    ("fp32", Unit::Fp32Vector),
    ("tf32", Unit::Tf32),
    ("fp16", Unit::Fp16),
    ("bf16", Unit::Bf16),
    ("fp8", Unit::Fp8),
    ("fp4", Unit::Fp4),
    ("int8", Unit::Int8),
];

const NOTE: &str = "Dense peaks in TFLOP/s; fp64 and fp32 are the vector units'. \
                    A dash is absent or unconfirmed.";

pub(crate) fn document(devices: &[&Device]) -> Document {
    let mut table = TableBuilder::new(devices);
    table.text("id", |device| device.id.as_str());
    table.number("memory GB/s", |device| Cell::rate(Some(device.memory_gb_s)));
    table.number("link GB/s", |device| Cell::rate(device.link_gb_s));
    for (title, unit) in PEAK_COLUMNS {
        table.number(title, |device| Cell::rate(device.peak_tflop_s(unit)));
    }
    Document::default().table(table.build()).lines([NOTE])
}
