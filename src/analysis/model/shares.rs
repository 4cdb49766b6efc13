//! Divides a call's cost among its GPU events by duration, so that the parts add up exactly.

use super::{CallId, Model};
use crate::trace::{GpuKind, IdVec, Trace};

/// One GPU event's part of its call.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Share {
    pub flops: u64,
    pub matmul_flops: u64,
    pub bytes: u64,
}

/// Kernels that only prepare a product's operands.
fn is_layout_kernel(name: &str) -> bool {
    const MARKS: [&str; 9] = [
        "nchwtonhwc",
        "nhwctonchw",
        "transpose",
        "addpadding",
        "converttensor",
        "tensortransform",
        "subtensorop",
        "computeoffsets",
        "scalepackedtensor",
    ];
    let name = name.to_ascii_lowercase();
    let own_name = name.split(['<', '(']).next().unwrap_or("");
    MARKS.iter().any(|mark| own_name.contains(mark))
}

#[derive(Clone, Copy, Default)]
struct Division {
    weight: i64,
    /// The longest event that is no helper, which takes the remainder.
    main: Option<((bool, i64), usize)>,
    given: Share,
}

impl Model {
    /// One for each GPU event.
    pub fn shares(&self, trace: &Trace) -> Vec<Share> {
        let is_layout = trace.by_name(is_layout_kernel);
        let costed = || {
            trace.events.gpu.iter().zip(&self.work).enumerate().filter_map(|(index, (event, work))| {
                let (id, call) = (work.call?, &self.calls[work.call?]);
                let is_helper = event.kind == GpuKind::Memset
                    || (is_layout[event.name] && self.prices[call.price].family.is_product());
                Some((index, id, self.cost(call)?, (!is_helper, event.span.length())))
            })
        };
        let mut divisions: IdVec<CallId, Division> = IdVec::filled(Division::default(), self.calls.len());
        for (index, call, _, rank @ (does_work, time)) in costed() {
            let division = &mut divisions[call];
            division.weight += if does_work { time } else { 0 };
            if division.main.is_none_or(|(best, _)| rank > best) {
                division.main = Some((rank, index));
            }
        }
        let mut shares = vec![Share::default(); trace.events.gpu.len()];
        for (index, call, cost, (does_work, time)) in costed() {
            let Division { weight, main, given } = &mut divisions[call];
            if does_work && *weight > 0 && main.is_some_and(|(_, main)| main != index) {
                let part = |whole: u64| (u128::from(whole) * time as u128 / *weight as u128) as u64;
                let share = Share {
                    flops: part(cost.flop_count().unwrap_or(0)),
                    matmul_flops: part(cost.matmul_flop_count()),
                    bytes: part(cost.byte_count()),
                };
                *given = Share {
                    flops: given.flops + share.flops,
                    matmul_flops: given.matmul_flops + share.matmul_flops,
                    bytes: given.bytes + share.bytes,
                };
                shares[index] = share;
            }
        }
        for (call, division) in self.calls.iter().zip(divisions.iter()) {
            if let (Some(cost), Some((_, main))) = (self.cost(call), division.main) {
                let Share { flops, matmul_flops, bytes } = division.given;
                shares[main] = Share {
                    flops: cost.flop_count().unwrap_or(0) - flops,
                    matmul_flops: cost.matmul_flop_count() - matmul_flops,
                    bytes: cost.byte_count() - bytes,
                };
            }
        }
        shares
    }
}
