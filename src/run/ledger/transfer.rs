//! The time that a collective's transfer can take.

use crate::device::Device;
use crate::link::Description;
use crate::names::CollectiveKind;

impl Device {
    /// What the transfer takes within one node, in nanoseconds; `None` without a link rate, a size or a group's size.
    pub(crate) fn attainable_collective(&self, what: &Description) -> Option<f64> {
        let ranks = if what.kind.is_pairwise() {
            2
        } else {
            what.group_size.filter(|&size| size > 1)?
        };
        let link_gb_s = self.link_peak_gb_s(Some(ranks)).filter(|_| what.on_gpu)?;
        let bus_bytes = what.bytes()? as f64 * what.kind.bus_factor(Some(ranks))?;
        // The hops of a ring, unless every peer is sent to at once.
        let steps = match what.kind {
            CollectiveKind::AllReduce => 2.0 * (ranks - 1) as f64,
            CollectiveKind::AllToAll | CollectiveKind::Gather | CollectiveKind::Scatter => 1.0,
            _ => (ranks - 1) as f64,
        };
        Some(self.attainable.collective(bus_bytes / link_gb_s, steps))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::Dtype;

    #[test]
    fn an_all_reduce_goes_round_its_ring_twice() {
        let device = Device::named("h100-sxm").unwrap();
        let what = Description {
            kind: CollectiveKind::AllReduce,
            dtype: Some(Dtype::Fp32),
            in_elements: Some(900_000),
            group_size: Some(8),
            on_gpu: true,
            ..Description::default()
        };
        // 3.6 MB, times 2·7/8, at 450 GB/s.
        assert_eq!(
            device.attainable_collective(&what),
            Some(device.attainable.collective(14_000.0, 14.0))
        );
        assert_eq!(
            device.attainable_collective(&Description {
                group_size: None,
                ..what.clone()
            }),
            None
        );
        assert_eq!(
            device.attainable_collective(&Description {
                on_gpu: false,
                ..what
            }),
            None
        );
    }
}
