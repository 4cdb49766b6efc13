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
    /// The family as a sentence names it.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::DataMovement => "data movement",
            Self::Compiled => "generated kernels",
            _ => self.name(),
        }
    }

    /// Reads a family as a user would type it, so `Data movement` is `data_movement`.
    pub fn from_name(name: &str) -> Option<Self> {
        let name = name.trim().replace([' ', '-'], "_");
        Self::ALL
            .into_iter()
            .find(|family| family.name().eq_ignore_ascii_case(&name))
    }

    /// Whether its work is made of matmuls, and so can run on Tensor Cores.
    pub fn is_matmul_like(self) -> bool {
        matches!(
            self,
            Self::Matmul | Self::Convolution | Self::Attention | Self::Recurrent
        )
    }
}
