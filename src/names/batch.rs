//! What a serving engine's range says about the batch of one iteration.
//!
//! vLLM and SGLang name a range after the requests that an iteration serves. For example,
//! `execute_context_2(100)_generation_3(3)` is two prefills with 100 new tokens between them, and
//! three decodes with one token each. Some versions also give sums over the requests' lengths, from
//! which the work of attention follows.

use crate::vocabulary::vocabulary;
use regex_lite::Regex;
use std::sync::LazyLock;

vocabulary! {
    pub(crate) enum BatchKind {
        Prefill = "prefill",
        Decode = "decode",
        Mixed = "mixed",
        /// A pass of the small model in speculative decoding.
        Draft = "draft",
    }
}

/// The requests that one iteration of a serving engine works on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct RequestBatch {
    pub kind: Option<BatchKind>,
    prefills: Requests,
    decodes: Requests,
}

/// The prefills of a batch, or its decodes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Requests {
    count: u64,
    /// The new tokens of all of these requests.
    tokens: Option<u64>,
    sums: Option<LengthSums>,
}

/// Sums over requests, of which each has q new tokens and attends to k keys.
#[derive(Clone, Copy, Debug, PartialEq)]
struct LengthSums {
    k: u64,
    q_times_q: u64,
    q_times_k: u64,
    /// False where k is not recorded, and is assumed to equal q.
    is_exact: bool,
}

/// Which of the keys before it a query sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reach {
    All,
    /// A sliding window: the last so many keys.
    Window(u64),
    /// The sequence is cut into chunks of so many keys, and a query sees only its own chunk.
    Chunk(u64),
    /// Sparse attention: an indexer picks at most so many keys for each query.
    Picked(u64),
}

/// What attention runs over, summed over a batch.
#[derive(Debug, PartialEq)]
pub(crate) struct BatchLengths {
    pub queries: u64,
    pub keys: u64,
    /// The pairs of a query and a key that a causal mask leaves visible.
    pub causal_pairs: u64,
    /// False where the keys are assumed to be the queries.
    pub is_exact: bool,
}

impl RequestBatch {
    /// Reads the name of a range. It gives `None` if the range describes no batch, or an empty one.
    pub fn parse(range: &str) -> Option<Self> {
        match range.strip_prefix("step[") {
            Some(rest) => Self::of_sglang(rest.trim_end_matches(']')),
            None => Self::of_vllm(range.strip_prefix("execute_")?),
        }
    }

    /// Reads any of the forms that vLLM has had:
    ///
    /// ```text
    /// 32_context_0(sq0sk0sqsq0sqsk0)_generation_32(sq32sk55086sqsq32sqsk55086)
    /// context_1(888_788544)_generation_0(0)
    /// context_1(888)_generation_0(0)
    /// new_2_cached_4
    /// ```
    fn of_vllm(text: &str) -> Option<Self> {
        static PART: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r"(context|generation|new|cached)_(\d+)(?:\(([a-z\d_]*)\))?").ok()
        });
        let mut batch = Self::default();
        for part in PART.as_ref()?.captures_iter(text) {
            let is_decode = matches!(&part[1], "generation" | "cached");
            let count = part[2].parse().ok()?;
            let in_brackets = part.get(3).map_or("", |found| found.as_str());
            let requests = Requests::of_vllm(count, in_brackets, is_decode);
            if is_decode {
                batch.decodes = requests;
            } else {
                batch.prefills = requests;
            }
        }
        batch.kind = match (batch.prefills.count, batch.decodes.count) {
            (0, 0) => return None,
            (_, 0) => Some(BatchKind::Prefill),
            (0, _) => Some(BatchKind::Decode),
            _ => Some(BatchKind::Mixed),
        };
        Some(batch)
    }

    /// Reads `EXTEND bs=15 toks=15360`, or `DECODE bs=8 g_sq=8 g_sqsq=8 g_sqsk=900 g_sk=900`.
    /// Fields that begin with `c` describe the prefills, and those with `g` the decodes.
    fn of_sglang(text: &str) -> Option<Self> {
        let (mode, fields) = text.split_once(' ')?;
        let size = sglang_field(fields, "bs").filter(|&size| size > 0)?;
        let mut prefills = Requests::default();
        let mut decodes = Requests::default();
        let kind = match mode {
            "EXTEND" => {
                prefills.count = size;
                prefills.tokens = sglang_field(fields, "toks");
                BatchKind::Prefill
            }
            "DECODE" => {
                decodes.count = size;
                decodes.tokens = Some(size);
                BatchKind::Decode
            }
            "VERIFY" | "TARGET_VERIFY" => {
                decodes.count = size;
                BatchKind::Decode
            }
            "MIXED" => {
                prefills.count = sglang_field(fields, "c").unwrap_or(size);
                decodes.count = sglang_field(fields, "g").unwrap_or(0);
                BatchKind::Mixed
            }
            _ if mode.starts_with("DRAFT") => {
                decodes.count = size;
                BatchKind::Draft
            }
            _ => return None,
        };
        prefills.add_sglang_sums(fields, 'c');
        decodes.add_sglang_sums(fields, 'g');
        Some(Self {
            kind: Some(kind),
            prefills,
            decodes,
        })
    }

    /// The batch of a pass that no range describes.
    pub fn of(requests: u64, tokens: u64) -> Self {
        let prefills = Requests {
            count: requests,
            tokens: Some(tokens),
            sums: None,
        };
        Self {
            prefills,
            ..Self::default()
        }
    }

    /// The prefills and the decodes, leaving out either if there are none.
    fn groups(&self) -> impl Iterator<Item = &Requests> {
        let both = [&self.prefills, &self.decodes];
        both.into_iter().filter(|group| group.count > 0)
    }

    pub fn requests(&self) -> Option<u64> {
        let counts = self.groups().map(|group| group.count);
        counts.reduce(u64::saturating_add)
    }

    /// The new tokens of all requests, if all of them are known.
    pub fn tokens(&self) -> Option<u64> {
        let mut total: u64 = 0;
        for group in self.groups() {
            total = total.checked_add(group.tokens?)?;
        }
        if total == 0 { None } else { Some(total) }
    }

    /// Fills in the tokens that the range left out, given the total of the batch.
    pub fn with_tokens(mut self, total: u64) -> Self {
        if self.prefills.lack_tokens() {
            self.prefills.tokens = total.checked_sub(self.decodes.tokens.unwrap_or(0));
        } else if self.decodes.lack_tokens() {
            self.decodes.tokens = Some(total);
        }
        self
    }

    /// Gives this many keys to each request whose length is not known.
    pub fn with_context(mut self, length: u64) -> Self {
        for group in [&mut self.prefills, &mut self.decodes] {
            if group.count > 0 && group.sums.is_none() {
                group.sums = group.sums_if_each_has(length);
            }
        }
        self
    }

    /// How many of the batch's tokens are only guesses of speculative decoding, which the model may
    /// yet reject. A decode is sure to yield one token for each request.
    pub fn guessed_tokens(&self) -> u64 {
        let tokens = self.decodes.tokens.unwrap_or(0);
        if self.kind == Some(BatchKind::Draft) {
            return tokens;
        }
        tokens.saturating_sub(self.decodes.count)
    }

    /// Whether the lengths of all requests are known.
    pub fn has_lengths(&self) -> bool {
        self.lengths(Reach::All).is_some()
    }

    /// What one call of attention with so many `queries` runs over. An engine may attend to its
    /// prefills and its decodes in separate calls, and a graph pads the batch.
    pub fn lengths_of_call(&self, queries: u64, reach: Reach) -> Option<BatchLengths> {
        if queries >= self.tokens()? {
            return self.lengths(reach);
        }
        let mut fitting = self.groups().filter(|group| group.tokens == Some(queries));
        let group = fitting.next()?;
        if fitting.next().is_some() {
            return None;
        }
        group.lengths(reach)
    }

    /// What attention runs over, for the whole batch.
    pub fn lengths(&self, reach: Reach) -> Option<BatchLengths> {
        let mut total = BatchLengths {
            queries: 0,
            keys: 0,
            causal_pairs: 0,
            is_exact: true,
        };
        for group in self.groups() {
            let lengths = group.lengths(reach)?;
            total.is_exact &= lengths.is_exact;
            total.queries = total.queries.checked_add(lengths.queries)?;
            total.keys = total.keys.checked_add(lengths.keys)?;
            total.causal_pairs = total.causal_pairs.checked_add(lengths.causal_pairs)?;
        }
        if total.queries == 0 {
            return None;
        }
        Some(total)
    }
}

impl Requests {
    /// `in_brackets` holds up to four numbers, of which the first counts the new tokens.
    fn of_vllm(count: u64, in_brackets: &str, is_decode: bool) -> Self {
        let numbers: Vec<u64> = in_brackets
            .split(|letter: char| !letter.is_ascii_digit())
            .filter_map(|digits| digits.parse().ok())
            .collect();
        let sums = match numbers[..] {
            [_, k, q_times_q, q_times_k] => Some(LengthSums {
                k,
                q_times_q,
                q_times_k,
                is_exact: true,
            }),
            [q, q_times_q] if !is_decode => Some(LengthSums {
                k: q,
                q_times_q,
                q_times_k: q_times_q,
                is_exact: false,
            }),
            _ => None,
        };
        let tokens = match numbers.first() {
            Some(&tokens) => Some(tokens),
            None if is_decode => Some(count),
            None => None,
        };
        Self {
            count,
            tokens,
            sums,
        }
    }

    fn add_sglang_sums(&mut self, fields: &str, prefix: char) {
        let sum = |name: &str| sglang_field(fields, &format!("{prefix}_{name}"));
        self.tokens = sum("sq").or(self.tokens);
        if let Some(k) = sum("sk")
            && let Some(q_times_q) = sum("sqsq")
            && let Some(q_times_k) = sum("sqsk")
        {
            self.sums = Some(LengthSums {
                k,
                q_times_q,
                q_times_k,
                is_exact: true,
            });
        }
    }

    fn lack_tokens(&self) -> bool {
        self.count > 0 && self.tokens.is_none()
    }

    /// The sums if the requests share the new tokens evenly, and each has `length` keys.
    fn sums_if_each_has(&self, length: u64) -> Option<LengthSums> {
        let tokens = self.tokens?;
        let queries_each = tokens / self.count;
        let keys_each = length.max(queries_each);
        Some(LengthSums {
            k: keys_each.checked_mul(self.count)?,
            q_times_q: tokens.checked_mul(queries_each)?,
            q_times_k: tokens.checked_mul(keys_each)?,
            is_exact: true,
        })
    }

    fn lengths(&self, reach: Reach) -> Option<BatchLengths> {
        let queries = self.tokens?;
        let sums = self.sums?;
        // Of a request's q·k pairs, a causal mask hides q·(q - 1) / 2.
        let hidden_pairs = sums.q_times_q.checked_sub(queries)? / 2;
        let mut causal_pairs = sums.q_times_k.checked_sub(hidden_pairs)?;
        let mut keys = sums.k;
        if reach != Reach::All {
            // Only sums are known, so each request is taken to have the mean lengths.
            let count = self.count as f64;
            let queries_each = queries as f64 / count;
            let keys_each = keys as f64 / count;
            let pairs_each = reach.pairs(keys_each) - reach.pairs(keys_each - queries_each);
            causal_pairs = causal_pairs.min((count * pairs_each).round() as u64);
            keys = keys.min((count * reach.keys_read(queries_each, keys_each)).round() as u64);
        }
        Some(BatchLengths {
            queries,
            keys,
            causal_pairs,
            is_exact: sums.is_exact,
        })
    }
}

impl Reach {
    /// How many keys the first `tokens` tokens of a sequence see in all. Each sees one more than the
    /// token before it, until the window is full or the next chunk begins.
    fn pairs(self, tokens: f64) -> f64 {
        let triangle = |side: f64| side * (side + 1.0) / 2.0;
        match self {
            Self::All => triangle(tokens),
            Self::Window(most) | Self::Picked(most) => {
                let most = most as f64;
                triangle(tokens.min(most)) + (tokens - most).max(0.0) * most
            }
            Self::Chunk(size) => {
                let size = size as f64;
                (tokens / size).floor() * triangle(size) + triangle(tokens % size)
            }
        }
    }

    /// At most how many distinct keys the last `queries` tokens of a sequence of `keys` see.
    fn keys_read(self, queries: f64, keys: f64) -> f64 {
        match self {
            Self::All => keys,
            Self::Window(window) => window as f64 + queries - 1.0,
            Self::Picked(most) => queries * most as f64,
            Self::Chunk(size) => (keys - queries) % size as f64 + queries,
        }
    }
}

/// The number in the field `name=…`, among fields that are separated by blanks.
fn sglang_field(fields: &str, name: &str) -> Option<u64> {
    for field in fields.split(' ') {
        if let Some((key, value)) = field.split_once('=')
            && key == name
            && let Ok(number) = value.parse()
        {
            return Some(number);
        }
    }
    None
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
            let batch = RequestBatch::parse(range).unwrap();
            assert_eq!(
                (batch.kind, batch.requests(), batch.tokens()),
                (Some(kind), Some(requests), tokens),
                "{range}"
            );
        }
        assert_eq!(RequestBatch::parse("execute_new_0_cached_0"), None);
        assert_eq!(
            RequestBatch::parse("execute_new_2_cached_2")
                .unwrap()
                .with_tokens(14)
                .tokens(),
            Some(14)
        );
    }

    #[test]
    fn chunks_start_afresh_and_an_indexer_caps_the_keys() {
        let prefill = RequestBatch::of(1, 10).with_context(10);
        // Chunks of 4 hold 10 + 10 + 3 pairs.
        assert_eq!(prefill.lengths(Reach::Chunk(4)).unwrap().causal_pairs, 23);
        // The tenth token is the second of its chunk.
        let decode = RequestBatch::of(1, 1).with_context(10);
        let in_chunk = decode.lengths(Reach::Chunk(4)).unwrap();
        assert_eq!((in_chunk.causal_pairs, in_chunk.keys), (2, 2));
        let picked = decode.lengths(Reach::Picked(3)).unwrap();
        assert_eq!((picked.causal_pairs, picked.keys), (3, 3));
    }

    #[test]
    fn lengths_with_and_without_a_window() {
        for range in [
            "execute_5_context_1(sq3sk3sqsq9sqsk9)_generation_2(sq2sk30sqsq2sqsk30)",
            "step[MIXED bs=3 c=1 g=2 c_sq=3 c_sk=3 c_sqsq=9 c_sqsk=9 g_sq=2 g_sk=30 g_sqsq=2 g_sqsk=30]",
        ] {
            let lengths = |reach| RequestBatch::parse(range).unwrap().lengths(reach);
            // A prefill of 3 tokens sees 1 + 2 + 3 pairs; two decodes see 30 keys between them.
            assert_eq!(
                lengths(Reach::All),
                Some(BatchLengths {
                    queries: 5,
                    keys: 33,
                    causal_pairs: 36,
                    is_exact: true
                })
            );
            // Under a window of 2, they see 1 + 2 + 2, and 2 each.
            assert_eq!(
                lengths(Reach::Window(2)),
                Some(BatchLengths {
                    queries: 5,
                    keys: 7,
                    causal_pairs: 9,
                    is_exact: true
                })
            );
        }
        let plain = RequestBatch::parse("execute_context_0(0)_generation_5(5)").unwrap();
        assert_eq!(plain.lengths(Reach::All), None);
        assert_eq!(
            plain
                .with_context(100)
                .lengths(Reach::All)
                .unwrap()
                .causal_pairs,
            500
        );
    }
}
