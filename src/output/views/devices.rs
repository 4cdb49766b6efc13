//! The table of devices.

use crate::device::{Device, Unit};
use crate::output::document::{Cell, Document, Table};

pub(crate) fn document(devices: &[&Device]) -> Document {
    let row = |device: &&Device| {
        let units = [
            Unit::Fp64Vector,
            Unit::Fp32Vector,
            Unit::Tf32,
            Unit::Fp16,
            Unit::Bf16,
            Unit::Fp8,
            Unit::Fp4,
            Unit::Int8,
        ];
        let [fp64, fp32, tf32, fp16, bf16, fp8, fp4, int8] =
            units.map(|unit| Cell::rate(device.peak_tflop_s(unit)));
        [
            Cell::text(&device.id),
            Cell::rate(Some(device.memory_gb_s)),
            Cell::rate(device.link_gb_s),
            fp64,
            fp32,
            tf32,
            fp16,
            bf16,
            fp8,
            fp4,
            int8,
        ]
    };
    Document::default()
        .table(Table::new(
            "id|>memory GB/s|>link GB/s|>fp64|>fp32|>tf32|>fp16|>bf16|>fp8|>fp4|>int8",
            devices.iter().map(row),
        ))
        .lines(["Dense peaks in TFLOP/s; fp64 and fp32 are the vector units'. A dash is absent or unconfirmed."])
}
