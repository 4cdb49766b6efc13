//! Mamba, and the chunked kernels of linear attention, which carry a state from token to token.

use super::Library;
use super::Pattern::*;
use super::Role::*;
use crate::names::Family::*;

pub(super) const LIBRARY: Library = Library {
    classes: &[
        (Convolution, None, HeadHasLetters(&["causal_conv1d"])),
        (
            Recurrent,
            None,
            HeadHasWords(&[
                "selective scan",
                "selective state",
                "state passing",
                "delta rule",
                "gated delta",
                "gdn",
            ]),
        ),
        (
            Recurrent,
            None,
            HeadHasWords(&[
                "chunk scan",
                "chunk state",
                "bmm chunk",
                "fused recurrent",
                "kda",
                "wkv",
            ]),
        ),
        (
            Recurrent,
            None,
            HeadHasWords(&[
                "chunk fwd kernel",
                "chunk bwd kernel",
                "chunk scaled dot kkt",
                "chunk gla",
            ]),
        ),
        (
            Recurrent,
            None,
            HeadHasWords(&[
                "recompute w u",
                "wy repr",
                "solve tril",
                "gdn decode",
                "gdn prefill",
            ]),
        ),
        (
            Recurrent,
            None,
            Is(&[
                "_fwd_diag_kernel",
                "_fwd_none_diag_kernel",
                "_fwd_kv_parallel",
                "_fwd_kv_reduce",
            ]),
        ),
        (
            Recurrent,
            Some(Helper),
            HeadHasWords(&["chunk cumsum", "chunk local cumsum", "gdn gating"]),
        ),
        (
            Recurrent,
            Some(Helper),
            All(&[Starts(&["merge_16x16_to_"]), HeadHasWords(&["inverse"])]),
        ),
    ],
    ..Library::EMPTY
};

#[cfg(test)]
mod tests {
    #[test]
    fn real_names() {
        super::super::check(
            "
            recurrent | _chunk_scan_fwd_kernel
            recurrent | chunk_gated_delta_rule_fwd_kernel_h_blockdim64
            recurrent helper | _chunk_cumsum_fwd_kernel
            convolution | _causal_conv1d_update_kernel
            ",
        );
    }
}
