//! The batch sizes for which the engines capture CUDA graphs by default.
//!
//! An engine pads a batch up to the next captured size. The sizes are those of vLLM 0.36
//! (`config/compilation.py`) and SGLang 1.0 (`cuda_graph_hook.py`).

use crate::names::{BatchKind, RequestBatch};
use crate::run::Engine;

/// Padding at most doubles a batch, or fills it up to [`MAX_ROWS_OF_TINY_BATCH`]. More rows than
/// that are a sign of another model, which the check of shapes then reports.
const MAX_BATCH_PADDING_FACTOR: u64 = 2;
/// However few tokens a batch has, it may be padded to this many rows.
const MAX_ROWS_OF_TINY_BATCH: u64 = 16;

/// A series of captured sizes.
struct Sizes {
    /// Pairs of a largest size and a step: `(256, 8)` stands for the multiples of 8 up to 256.
    steps: &'static [(u64, u64)],
    /// The step of all larger sizes.
    last_step: u64,
}

const VLLM: Sizes = Sizes {
    steps: &[(2, 1), (4, 4), (256, 8)],
    last_step: 16,
};
const VLLM_BLACKWELL_DECODE: Sizes = Sizes {
    steps: &[(6, 1), (16, 2), (48, 4), (128, 8), (352, 16), (1024, 32)],
    last_step: 64,
};
const VLLM_BLACKWELL_PREFILL: Sizes = Sizes {
    steps: &[
        (2, 1),
        (4, 4),
        (64, 8),
        (128, 16),
        (256, 32),
        (512, 64),
        (1024, 128),
        (7680, 256),
    ],
    last_step: 512,
};
const SGLANG_DECODE: Sizes = Sizes {
    steps: &[(2, 1), (16, 4), (256, 8), (512, 16)],
    last_step: 32,
};
const SGLANG_SPECULATIVE_DECODE: Sizes = Sizes {
    steps: &[(8, 1), (32, 2), (40, 8), (64, 4), (256, 8)],
    last_step: 16,
};
const SGLANG_PREFILL: Sizes = Sizes {
    steps: &[(32, 4), (256, 16), (512, 32), (1024, 64), (4096, 256)],
    last_step: 512,
};

impl Sizes {
    /// The smallest captured size that is at least `size`.
    fn next(&self, size: u64) -> u64 {
        let step = match self.steps.iter().find(|&&(largest, _)| size <= largest) {
            Some(&(_, step)) => step,
            None => self.last_step,
        };
        size.checked_next_multiple_of(step).unwrap_or(size)
    }
}

/// What decides the sizes of an engine's graphs.
#[derive(Clone, Copy)]
pub(super) struct Graphs {
    pub engine: Engine,
    /// Whether the GPU is a Blackwell for data centres, such as the B200.
    pub on_blackwell: bool,
}

impl Graphs {
    /// The rows on which a graph runs a batch of `tokens`. `seen_rows` are those that a grid or a
    /// recorded shape shows, and they count if padding can explain them.
    pub fn padded_rows(self, batch: &RequestBatch, tokens: u64, seen_rows: Option<u64>) -> u64 {
        let max_rows = tokens
            .saturating_mul(MAX_BATCH_PADDING_FACTOR)
            .max(MAX_ROWS_OF_TINY_BATCH);
        if let Some(rows) = seen_rows
            && (tokens..=max_rows).contains(&rows)
        {
            return rows;
        }
        if matches!(batch.kind, Some(BatchKind::Prefill | BatchKind::Mixed)) {
            return self.prefill_sizes().next(tokens);
        }
        match batch.requests() {
            Some(requests) if tokens > requests && tokens.is_multiple_of(requests) => {
                self.speculative_rows(requests, tokens / requests)
            }
            _ => self.decode_sizes().next(tokens),
        }
    }

    fn prefill_sizes(self) -> Sizes {
        match self.engine {
            Engine::Sglang => SGLANG_PREFILL,
            Engine::Vllm if self.on_blackwell => VLLM_BLACKWELL_PREFILL,
            Engine::Vllm => VLLM,
        }
    }

    fn decode_sizes(self) -> Sizes {
        match self.engine {
            Engine::Sglang => SGLANG_DECODE,
            Engine::Vllm if self.on_blackwell => VLLM_BLACKWELL_DECODE,
            Engine::Vllm => VLLM,
        }
    }

    /// Under speculative decoding each request has several tokens, and whole requests are added.
    fn speculative_rows(self, requests: u64, tokens_each: u64) -> u64 {
        let padded_requests = match self.engine {
            Engine::Sglang => SGLANG_SPECULATIVE_DECODE.next(requests),
            Engine::Vllm if self.on_blackwell => VLLM_BLACKWELL_DECODE.next(requests),
            Engine::Vllm => VLLM.next(requests * tokens_each).div_ceil(tokens_each),
        };
        padded_requests.saturating_mul(tokens_each)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(engine: Engine, on_blackwell: bool, range: &str, seen_rows: Option<u64>) -> u64 {
        let batch = RequestBatch::parse(range).unwrap();
        let graphs = Graphs {
            engine,
            on_blackwell,
        };
        graphs.padded_rows(&batch, batch.tokens().unwrap(), seen_rows)
    }

    fn decode(requests: u64, tokens: u64) -> String {
        format!("execute_context_0(0)_generation_{requests}({tokens})")
    }

    #[test]
    fn a_decode_is_padded_to_the_engines_next_size() {
        for (tokens, vllm, blackwell, sglang) in [
            (3, 4, 3, 4),
            (5, 8, 5, 8),
            (10, 16, 10, 12),
            (257, 272, 272, 272),
            (513, 528, 544, 544),
        ] {
            let range = decode(tokens, tokens);
            assert_eq!(rows(Engine::Vllm, false, &range, None), vllm);
            assert_eq!(rows(Engine::Vllm, true, &range, None), blackwell);
            assert_eq!(rows(Engine::Sglang, true, &range, None), sglang);
        }
    }

    #[test]
    fn prefills_have_sizes_of_their_own() {
        let range = "execute_context_1(1100)_generation_0(0)";
        assert_eq!(rows(Engine::Sglang, false, range, None), 1280);
        assert_eq!(rows(Engine::Vllm, true, range, None), 1280);
        assert_eq!(rows(Engine::Vllm, false, range, None), 1104);
    }

    #[test]
    fn speculative_decoding_pads_with_whole_requests() {
        assert_eq!(rows(Engine::Sglang, false, &decode(9, 27), None), 30);
        assert_eq!(rows(Engine::Vllm, false, &decode(9, 27), None), 33);
    }

    #[test]
    fn rows_in_the_trace_count_only_if_padding_explains_them() {
        assert_eq!(rows(Engine::Vllm, false, &decode(20, 20), Some(32)), 32);
        assert_eq!(rows(Engine::Vllm, false, &decode(20, 20), Some(64)), 24);
    }
}
