//! Copies and fills by the CUDA and HIP runtimes, and the primitives of CUB, Thrust and rocPRIM.

use super::Library;
use super::Pattern::{
    *, {self},
};
use crate::names::Family::*;

pub(super) const LIBRARY: Library = Library {
    classes: &[
        (
            DataMovement,
            None,
            Starts(&[
                "Memcpy",
                "Memset",
                "memcpy",
                "memset",
                "__amd_rocclr_",
                "FillBuffer",
            ]),
        ),
        (DataMovement, None, Starts(&["CopyHostTo", "CopyDeviceTo"])),
        (
            Elementwise,
            None,
            All(&[PRIMITIVE, HeadHasWords(&["transform", "for each", "for"])]),
        ),
        (Reduction, None, PRIMITIVE),
    ],
    ..Library::EMPTY
};

const PRIMITIVE: Pattern = HeadHasWords(&["cub", "hipcub", "rocprim"]);

#[cfg(test)]
mod tests {
    #[test]
    fn real_names() {
        super::super::check(
            "
            data_movement | Memcpy DtoD (Device -> Device)
            data_movement | Memset (Device)
            data_movement | __amd_rocclr_fillBufferAligned.kd
            reduction | void at_cuda_detail::cub::DeviceScanInitKernel<at_cuda_detail::cub::ScanTileState<long, true> >(int)
            ",
        );
    }
}
