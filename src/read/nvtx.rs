//! Range names from `emit_nvtx`: `aten::mm, seq = 7, op_id = 42, sizes = [[4, 8], [8, 8]], ...`.

use crate::read::MAX_TENSOR_RANK;
use crate::read::kineto::decode::inputs::untyped;
use crate::trace::{Dtype, Signature};

/// In the order in which PyTorch writes them.
const MARKERS: [&str; 4] = [", seq = ", ", op_id = ", ", sizes = ", ", input_op_ids = "];

pub(crate) struct NvtxName<'a> {
    pub name: &'a str,
    pub sequence: Option<i64>,
    pub op_id: Option<i64>,
    pub sizes: Option<&'a str>,
    producers: Option<&'a str>,
}

impl<'a> NvtxName<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        memchr::memchr(b'=', text.as_bytes())?;
        let mut name = text;
        let mut fields = [None; 4];
        for (field, marker) in fields.iter_mut().zip(MARKERS).rev() {
            if let Some((before, value)) = name.rsplit_once(marker) {
                (name, *field) = (before, Some(value));
            }
        }
        let [sequence, op_id, sizes, producers] = fields;
        let number = |field: Option<&str>| field?.trim().parse().ok();
        (name.len() < text.len()).then(|| Self {
            name,
            sequence: number(sequence),
            op_id: number(op_id),
            sizes,
            producers,
        })
    }

    /// The `op_id` of each input's producer, where it is known.
    pub fn producers(&self) -> Vec<i64> {
        let pairs = self.producers.unwrap_or("").split('(').skip(1);
        let known = |pair: &str| {
            let (op_id, output) = pair.split_once(',')?;
            (!output.trim_start().starts_with('-')).then(|| op_id.trim().parse().ok())?
        };
        pairs.filter_map(known).collect()
    }

    /// `None` when a tensor's rank is past the limit.
    pub fn signature(&self, dtype: Option<Dtype>) -> Option<Signature> {
        let sizes: Vec<Vec<u64>> = self
            .sizes
            .and_then(|sizes| serde_json::from_str(sizes).ok())
            .unwrap_or_default();
        let arg = |dims: Vec<u64>| {
            (dims.len() <= MAX_TENSOR_RANK).then(|| untyped(dims, dtype.unwrap_or(Dtype::Fp32)))
        };
        Some(Signature {
            args: sizes.into_iter().map(arg).collect::<Option<_>>()?,
            dtype_assumed: dtype.is_none(),
            ..Signature::default()
        })
    }
}
