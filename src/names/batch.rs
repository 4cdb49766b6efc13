//! What a serving engine's range says about the batch of one iteration.

use crate::vocabulary::vocabulary;
use regex_lite::Regex;
use std::sync::LazyLock;

vocabulary! {
    pub(crate) enum BatchKind {
        Prefill = "prefill",
        Decode = "decode",
        Mixed = "mixed",
        /// Of the small model in speculative decoding.
        Draft = "draft",
    }
}

/// The requests of a batch that are in one phase.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Requests {
    count: u64,
    tokens: Option<u64>,
    context: Option<Context>,
}

/// Sums over requests, each with q new tokens and k keys.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Context {
    keys: u64,
    /// Of q·q and q·k.
    squares: u64,
    products: u64,
    is_exact: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Batch {
    pub kind: Option<BatchKind>,
    /// Prefills, and then decodes.
    phases: [Requests; 2],
}

/// What attention runs over, summed over a batch.
#[derive(Debug, PartialEq)]
pub(crate) struct BatchLengths {
    pub queries: u64,
    pub keys: u64,
    pub causal_pairs: u64,
    /// False where the keys are assumed to be the queries.
    pub is_exact: bool,
}

impl Batch {
    pub fn parse(range: &str) -> Option<Self> {
        match range.strip_prefix("step[") {
            Some(rest) => Self::of_sglang(rest.trim_end_matches(']')),
            None => Self::of_vllm(range.strip_prefix("execute_")?),
        }
    }

    /// `32_context_0(sq0sk0sqsq0sqsk0)_generation_32(sq32sk55086sqsq32sqsk55086)`, `context_1(888_788544)_…`,
    /// `context_1(888)_…` or `new_2_cached_4`.
    fn of_vllm(text: &str) -> Option<Self> {
        static PART: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r"(context|generation|new|cached)_(\d+)(?:\(([a-z\d_]*)\))?").ok()
        });
        let mut phases = [Requests::default(); 2];
        for part in PART.as_ref()?.captures_iter(text) {
            let sums = part
                .get(3)
                .map_or("", |sums| sums.as_str())
                .split(|c: char| !c.is_ascii_digit());
            let sums: Vec<u64> = sums.filter_map(|digits| digits.parse().ok()).collect();
            let is_decode = matches!(&part[1], "generation" | "cached");
            let context = match sums[..] {
                [_, keys, squares, products] => Some(Context {
                    keys,
                    squares,
                    products,
                    is_exact: true,
                }),
                [keys, squares] if !is_decode => Some(Context {
                    keys,
                    squares,
                    products: squares,
                    is_exact: false,
                }),
                _ => None,
            };
            let count = part[2].parse().ok()?;
            let tokens = sums.first().copied().or(is_decode.then_some(count));
            phases[usize::from(is_decode)] = Requests {
                count,
                tokens,
                context,
            };
        }
        let kind = match phases.map(|phase| phase.count > 0) {
            [true, true] => BatchKind::Mixed,
            [true, false] => BatchKind::Prefill,
            [false, true] => BatchKind::Decode,
            [false, false] => return None,
        };
        Some(Self {
            kind: Some(kind),
            phases,
        })
    }

    /// `EXTEND bs=15 toks=15360`, or `DECODE bs=8 g_sq=8 g_sqsq=8 g_sqsk=900 g_sk=900`.
    fn of_sglang(text: &str) -> Option<Self> {
        let (stage, fields) = text.split_once(' ')?;
        let field = |name: &str| {
            fields.split(' ').find_map(|field| {
                field
                    .strip_prefix(name)?
                    .strip_prefix('=')?
                    .parse::<u64>()
                    .ok()
            })
        };
        let size = field("bs").filter(|&size| size > 0)?;
        let (kind, counts, tokens) = match stage {
            "EXTEND" => (BatchKind::Prefill, [size, 0], [field("toks"), None]),
            "DECODE" => (BatchKind::Decode, [0, size], [None, Some(size)]),
            "VERIFY" | "TARGET_VERIFY" => (BatchKind::Decode, [0, size], [None; 2]),
            "MIXED" => (
                BatchKind::Mixed,
                [field("c").unwrap_or(size), field("g").unwrap_or(0)],
                [None; 2],
            ),
            _ if stage.starts_with("DRAFT") => (BatchKind::Draft, [0, size], [None; 2]),
            _ => return None,
        };
        let phase = |index: usize| {
            let [queries, keys, squares, products] = ["sq", "sk", "sqsq", "sqsk"]
                .map(|sum| field(&format!("{}_{sum}", ["c", "g"][index])));
            let context = || {
                Some(Context {
                    keys: keys?,
                    squares: squares?,
                    products: products?,
                    is_exact: true,
                })
            };
            Requests {
                count: counts[index],
                tokens: queries.or(tokens[index]),
                context: context(),
            }
        };
        Some(Self {
            kind: Some(kind),
            phases: [phase(0), phase(1)],
        })
    }

    fn present(&self) -> impl Iterator<Item = &Requests> {
        self.phases.iter().filter(|phase| phase.count > 0)
    }

    pub fn requests(&self) -> Option<u64> {
        self.present()
            .map(|phase| phase.count)
            .reduce(u64::saturating_add)
    }

    pub fn tokens(&self) -> Option<u64> {
        self.present()
            .try_fold(0, |sum: u64, phase| sum.checked_add(phase.tokens?))
            .filter(|&sum| sum > 0)
    }

    /// Where the range does not say how many there are.
    pub fn with_tokens(mut self, tokens: u64) -> Self {
        match &mut self.phases {
            [
                prefill @ Requests {
                    count: 1..,
                    tokens: None,
                    ..
                },
                decode,
            ] => {
                prefill.tokens = tokens.checked_sub(decode.tokens.unwrap_or(0));
            }
            [
                _,
                decode @ Requests {
                    count: 1..,
                    tokens: None,
                    ..
                },
            ] => decode.tokens = Some(tokens),
            _ => {}
        }
        self
    }

    /// For a pass that no range describes.
    pub fn of(requests: u64, tokens: u64) -> Self {
        let all = Requests {
            count: requests,
            tokens: Some(tokens),
            context: None,
        };
        Self {
            kind: None,
            phases: [all, Requests::default()],
        }
    }

    /// Requests whose lengths are not known get this many keys each.
    pub fn with_context(mut self, length: u64) -> Self {
        for phase in self
            .phases
            .iter_mut()
            .filter(|phase| phase.count > 0 && phase.context.is_none())
        {
            phase.context = phase.tokens.and_then(|tokens| {
                let queries = tokens / phase.count;
                let keys = length.max(queries);
                let squares = tokens.checked_mul(queries)?;
                let products = tokens.checked_mul(keys)?;
                Some(Context {
                    keys: keys.checked_mul(phase.count)?,
                    squares,
                    products,
                    is_exact: true,
                })
            });
        }
        self
    }

    /// Only sums are known, so under a window each request is taken to have its phase's mean lengths.
    pub fn lengths(&self, window: Option<u64>) -> Option<BatchLengths> {
        let mut all = BatchLengths {
            queries: 0,
            keys: 0,
            causal_pairs: 0,
            is_exact: true,
        };
        for phase in self.present() {
            let (
                queries,
                Context {
                    mut keys,
                    squares,
                    products,
                    is_exact,
                },
            ) = (phase.tokens?, phase.context?);
            let mut pairs = products.checked_sub(squares.checked_sub(queries)? / 2)?;
            if let Some(window) = window {
                let [count, window] = [phase.count, window].map(|number| number as f64);
                let new = queries as f64 / count;
                let held = keys as f64 / count;
                let up_to = |end: f64| {
                    end.min(window) * (end.min(window) + 1.0) / 2.0
                        + (end - window).max(0.0) * window
                };
                pairs = pairs.min((count * (up_to(held) - up_to(held - new))).round() as u64);
                keys = keys.min((count * (window + new - 1.0)).round() as u64);
            }
            all.is_exact &= is_exact;
            all.queries = all.queries.checked_add(queries)?;
            all.keys = all.keys.checked_add(keys)?;
            all.causal_pairs = all.causal_pairs.checked_add(pairs)?;
        }
        (all.queries > 0).then_some(all)
    }
}

#[cfg(test)]
mod tests {
    use super::BatchKind::*;
    use super::*;

    #[test]
    fn real_ranges() {
        for (range, kind, requests, tokens) in [
            ("execute_context_0(0)_generation_5(5)", Decode, 5, Some(5)),
            (
                "execute_context_1(888_788544)_generation_0(0)",
                Prefill,
                1,
                Some(888),
            ),
            (
                "execute_context_2(100)_generation_3(3)",
                Mixed,
                5,
                Some(103),
            ),
            ("execute_new_0_cached_4", Decode, 4, Some(4)),
            ("execute_new_2_cached_2", Mixed, 4, None),
            ("step[EXTEND bs=15 toks=15360]", Prefill, 15, Some(15360)),
            ("step[DECODE bs=8]", Decode, 8, Some(8)),
            (
                "step[VERIFY bs=2 g_sq=8 g_sqsq=32 g_sqsk=400 g_sk=100 forward_id=7]",
                Decode,
                2,
                Some(8),
            ),
            ("step[DRAFT bs=2]", Draft, 2, None),
        ] {
            let batch = Batch::parse(range).unwrap();
            assert_eq!(
                (batch.kind, batch.requests(), batch.tokens()),
                (Some(kind), Some(requests), tokens),
                "{range}"
            );
        }
        assert_eq!(Batch::parse("execute_new_0_cached_0"), None);
        assert_eq!(
            Batch::parse("execute_new_2_cached_2")
                .unwrap()
                .with_tokens(14)
                .tokens(),
            Some(14)
        );
    }

    #[test]
    fn lengths_with_and_without_a_window() {
        for range in [
            "execute_5_context_1(sq3sk3sqsq9sqsk9)_generation_2(sq2sk30sqsq2sqsk30)",
            "step[MIXED bs=3 c=1 g=2 c_sq=3 c_sk=3 c_sqsq=9 c_sqsk=9 g_sq=2 g_sk=30 g_sqsq=2 g_sqsk=30]",
        ] {
            let lengths = |window| Batch::parse(range).unwrap().lengths(window);
            // A prefill of 3 tokens sees 1 + 2 + 3 pairs; two decodes see 30 keys between them.
            assert_eq!(
                lengths(None),
                Some(BatchLengths {
                    queries: 5,
                    keys: 33,
                    causal_pairs: 36,
                    is_exact: true
                })
            );
            // Under a window of 2, they see 1 + 2 + 2, and 2 each.
            assert_eq!(
                lengths(Some(2)),
                Some(BatchLengths {
                    queries: 5,
                    keys: 7,
                    causal_pairs: 9,
                    is_exact: true
                })
            );
        }
        let plain = Batch::parse("execute_context_0(0)_generation_5(5)").unwrap();
        assert_eq!(plain.lengths(None), None);
        assert_eq!(
            plain.with_context(100).lengths(None).unwrap().causal_pairs,
            500
        );
    }
}
