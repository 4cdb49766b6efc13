//! The broad kinds of work, which operators and kernels share.

use crate::vocabulary::vocabulary;

vocabulary! {
    pub(crate) enum Family {
        Matmul = "matmul",
        Convolution = "convolution",
        Attention = "attention",
        Recurrent = "recurrent",
        Norm = "norm",
        Elementwise = "elementwise",
        Reduction = "reduction",
        DataMovement = "data_movement",
        Optimizer = "optimizer",
        Compiled = "compiled",
        Other = "other",
    }
}

impl Family {
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|family| {
            family
                .name()
                .eq_ignore_ascii_case(&name.trim().replace([' ', '-'], "_"))
        })
    }

    /// Whether its work is made of matrix products.
    pub fn is_product(self) -> bool {
        self <= Self::Recurrent
    }
}
