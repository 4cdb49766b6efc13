//! The time in which a good library would move a collective's data between the GPUs of one node.
//!
//! The time has two parts: the bytes that cross each GPU's link, at the link's rate, and a latency
//! for each hop from one rank to the next. For an all-reduce of 3.6 MB on 8 GPUs:
//!
//! ```text
//! bytes on each link   3.6 MB · 2·7/8 = 6.3 MB, which take 14 µs at 450 GB/s
//! hops                 twice round a ring of 8 ranks: 2·7 = 14
//! ```
//!
//! The device's model of attainable times turns these two figures into the estimate.

use crate::device::Device;
use crate::link::Description;
use crate::names::CollectiveKind;

impl Device {
    /// The attainable time of the collective's transfer within one node, in nanoseconds.
    ///
    /// `None` for a collective on the CPU or of a single rank, and if the link's rate, the
    /// message's size or the group's size is unknown.
    pub(crate) fn attainable_collective(&self, collective: &Description) -> Option<f64> {
        if !collective.on_gpu {
            return None;
        }
        let ranks = if collective.kind.is_pairwise() {
            2
        } else {
            collective.group_size.filter(|&size| size > 1)?
        };
        let link_gb_s = self.link_peak_gb_s(Some(ranks))?;
        let bus_bytes = collective.bytes()? as f64 * collective.kind.bus_factor(Some(ranks))?;
        // One GB/s is one byte per nanosecond.
        let time_at_peak = bus_bytes / link_gb_s;

        let hops_round_ring = (ranks - 1) as f64;
        let hops = match collective.kind {
            // An all-reduce is a reduce-scatter and then an all-gather.
            CollectiveKind::AllReduce => 2.0 * hops_round_ring,
            // These collectives send to every peer at once.
            CollectiveKind::AllToAll | CollectiveKind::Gather | CollectiveKind::Scatter => 1.0,
            _ => hops_round_ring,
        };
        Some(self.attainable.collective(time_at_peak, hops))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::Dtype;

    #[test]
    fn an_all_reduce_goes_round_its_ring_twice() {
        let device = Device::named("h100-sxm").unwrap();
        let all_reduce = Description {
            kind: CollectiveKind::AllReduce,
            dtype: Some(Dtype::Fp32),
            in_elements: Some(900_000),
            group_size: Some(8),
            on_gpu: true,
            ..Description::default()
        };
        // 3.6 MB, times 2·7/8, at 450 GB/s.
        assert_eq!(
            device.attainable_collective(&all_reduce),
            Some(device.attainable.collective(14_000.0, 14.0))
        );
        assert_eq!(
            device.attainable_collective(&Description {
                group_size: None,
                ..all_reduce.clone()
            }),
            None
        );
        assert_eq!(
            device.attainable_collective(&Description {
                on_gpu: false,
                ..all_reduce
            }),
            None
        );
    }
}
