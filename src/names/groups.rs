//! What a process group is for, by the description that its framework gave it.

use super::words::Words;
use crate::vocabulary::vocabulary;

vocabulary! {
    pub(crate) enum Purpose {
        Data = "data",
        Sharded = "sharded",
        Tensor = "tensor",
        Pipeline = "pipeline",
        Expert = "expert",
    }
}

impl Purpose {
    /// Reads a description as `DeviceMesh` and Megatron write them, such as `mesh_dp_shard` or
    /// `TENSOR_MODEL_PARALLEL_GROUP`. The first word of the table that fits decides.
    pub fn described_as(description: &str) -> Option<Self> {
        const SPELLINGS: [(&[&str], Option<Purpose>); 6] = [
            // A group that combines two kinds of parallelism has no single purpose.
            (&["and"], None),
            (&["shard", "fsdp"], Some(Purpose::Sharded)),
            (&["data", "dp", "replicate", "ddp"], Some(Purpose::Data)),
            (&["tensor", "tp"], Some(Purpose::Tensor)),
            (&["pipeline", "pp"], Some(Purpose::Pipeline)),
            (&["expert", "ep"], Some(Purpose::Expert)),
        ];
        let words = Words::of(description);
        for (spellings, purpose) in SPELLINGS {
            if spellings.iter().any(|word| words.has(word)) {
                return purpose;
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::Purpose::{self, *};

    #[test]
    fn real_descriptions() {
        for (description, purpose) in [
            ("mesh_dp_shard", Some(Sharded)),
            ("mesh_tp", Some(Tensor)),
            ("EXPERT_DATA_PARALLEL_GROUP", Some(Data)),
            ("EXPERT_MODEL_PARALLEL_GROUP", Some(Expert)),
            ("PIPELINE_MODEL_PARALLEL_GROUP", Some(Pipeline)),
            ("TENSOR_AND_DATA_PARALLEL_GROUP", None),
            ("default_pg", None),
        ] {
            assert_eq!(Purpose::described_as(description), purpose, "{description}");
        }
    }
}
