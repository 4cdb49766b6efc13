//! DeepEP, which moves tokens between the ranks of a mixture of experts.

use super::Library;
use super::Pattern::*;
use super::Tag::*;

pub(super) const NAMES: Library = &[
    (
        OfCommunicationLibrary,
        HeadHasWords(&["deep ep", "deepep", "dpsk ep"]),
    ),
    (
        OneSidedKernel,
        All(&[
            Tagged(OfCommunicationLibrary),
            HeadHasWords(&["internode ll", "low latency"]),
        ]),
    ),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_names() {
        crate::names::check(&[
            (
                "void deep_ep::internode_ll::dispatch<true, 3, 10, 7168>(void*, float*)",
                &[CommunicationKernel, ExpertExchangeKernel],
                &[],
            ),
            (
                "void dpsk::ep::internode::dispatch<false, 8>(int4*)",
                &[ExpertExchangeKernel],
                &[OneSidedKernel],
            ),
            (
                "_ZN4dpsk2ep12internode_ll8dispatchILb1ELi7168EEEvPv",
                &[ExpertExchangeKernel, OneSidedKernel],
                &[],
            ),
            (
                "void deep_ep::intranode::barrier<8>(int**, int, int)",
                &[CommunicationKernel],
                &[ExpertExchangeKernel],
            ),
        ]);
    }
}
