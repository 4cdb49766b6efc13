//! Parses one chunk with reused buffers. A rejected chunk is repaired and parsed again.

use crate::read::kineto::chunks::Chunk;
use crate::read::kineto::decode::{Decoder, TooManyDims};
use crate::read::kineto::json::boundary::skip_blanks;
use crate::read::kineto::json::tape::{Text, Value};
use crate::read::kineto::records::Records;
use crate::read::kineto::repair::{Damage, repair};
use crate::read::kineto::strip::{may_be_annotated, without_annotations};
use crate::read::problem::Problem;
use crate::read::symbols::SymbolCache;
use crate::read::{MAX_DEPTH, MAX_EVENT_VALUES};
use crate::trace::{Dtype, Symbols};
use simd_json::{Buffers, INPUT_PADDING, Tape};
use std::sync::Mutex;
use xxhash_rust::xxh3::xxh3_64;

/// What pass 2 must do to a chunk again, to get the text that its anchors refer to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rewrites {
    pub repair: bool,
    pub strip: bool,
}

pub(crate) struct Parsed {
    pub records: Records,
    pub rewrites: Rewrites,
    pub damage: Damage,
    pub tail_at: Option<usize>,
    /// Of the chunk as it was read.
    pub checksum: u64,
}

/// `None` asks for the chunk to be joined with the next.
pub(crate) type Outcome = Result<Option<Parsed>, Problem>;

pub(crate) struct TapeBuffers {
    copy: Vec<u8>,
    buffers: Buffers,
    tape: Option<Tape<'static>>,
}

impl TapeBuffers {
    pub fn new() -> Self {
        // One more level for the brackets put around the chunk.
        Self {
            copy: Vec::new(),
            buffers: Buffers::with_max_depth(1024, MAX_DEPTH + 1),
            tape: None,
        }
    }

    /// Hands `visit` the events of `text`, unless it is invalid.
    pub fn with_events<T>(
        &mut self,
        text: &[u8],
        visit: impl FnOnce(Value, Text) -> T,
    ) -> Option<T> {
        self.copy.clear();
        self.copy.push(b'[');
        self.copy.extend_from_slice(text);
        if let Some(comma) = leading_comma(text) {
            self.copy[comma + 1] = b' ';
        }
        self.copy.push(b']');
        let length = self.copy.len();
        self.copy.resize(length + INPUT_PADDING, b' ');
        let parsed_at = self.copy.as_ptr() as usize + 1;
        let mut tape = self.tape.take().unwrap_or_else(Tape::null).reset();
        let parsed =
            simd_json::fill_tape_padded(&mut self.copy, length, &mut self.buffers, &mut tape);
        let result = parsed.ok().map(|()| {
            visit(
                Value(&tape.0),
                Text {
                    bytes: text,
                    parsed_at,
                },
            )
        });
        self.tape = Some(tape.reset());
        result
    }
}

pub(crate) fn leading_comma(text: &[u8]) -> Option<usize> {
    Some(skip_blanks(text, 0)).filter(|&at| text.get(at) == Some(&b','))
}

pub(crate) struct Parser<'a> {
    tape: TapeBuffers,
    decoder: Decoder<'a>,
}

impl<'a> Parser<'a> {
    pub fn new(symbols: &'a Mutex<Symbols>, given_dtype: Option<Dtype>) -> Self {
        Self {
            tape: TapeBuffers::new(),
            decoder: Decoder::new(SymbolCache::new(symbols), given_dtype),
        }
    }

    pub fn parse(&mut self, chunk: &Chunk) -> Outcome {
        self.parse_with(chunk, false)
    }

    /// With `force`, the chunk is taken to end between events whatever it looks like.
    pub fn parse_with(&mut self, chunk: &Chunk, force: bool) -> Outcome {
        // Only a huge event makes a chunk large enough to pass this limit.
        Problem::check_values(&chunk.bytes, MAX_EVENT_VALUES, chunk.offset)?;
        let checksum = xxh3_64(&chunk.bytes);
        let starts_soundly = leading_comma(&chunk.bytes).is_some() != chunk.is_first;
        // The parser reserves memory for every token before it checks any, and junk can have a token in each byte.
        // Repair checks each event first, and changes none that is sound.
        let could_flood_parser = chunk.bytes.len() > MAX_EVENT_VALUES;
        if starts_soundly
            && !could_flood_parser
            && !chunk.is_last
            && let Some(parsed) = self.parse_valid(&chunk.bytes, chunk.offset)?
        {
            return Ok(Some(Parsed { checksum, ..parsed }));
        }
        let Some(repaired) = repair(chunk, force)? else {
            return Ok(None);
        };
        // Mending puts in the commas that were missing.
        Problem::check_values(&repaired.text, MAX_EVENT_VALUES, chunk.offset)?;
        let mut parsed = self
            .parse_valid(&repaired.text, chunk.offset)?
            .ok_or(Problem::TooDeep(chunk.offset))?;
        parsed.rewrites.repair = true;
        Ok(Some(Parsed {
            damage: repaired.damage,
            tail_at: repaired.tail_at,
            checksum,
            ..parsed
        }))
    }

    fn parse_valid(&mut self, text: &[u8], offset: u64) -> Outcome {
        let stripped = may_be_annotated(text)
            .then(|| self.tape.with_events(text, without_annotations))
            .flatten()
            .flatten();
        let decoded = self
            .tape
            .with_events(stripped.as_deref().unwrap_or(text), |events, text| {
                let mut records = Records::default();
                events
                    .items()
                    .try_for_each(|event| self.decoder.decode(event, text, &mut records))
                    .map(|()| records)
            });
        let Some(decoded) = decoded else {
            return Ok(None);
        };
        let records = decoded.map_err(|TooManyDims| Problem::TooManyDims(offset))?;
        let rewrites = Rewrites {
            repair: false,
            strip: stripped.is_some(),
        };
        Ok(Some(Parsed {
            records,
            rewrites,
            damage: Damage::default(),
            tail_at: None,
            checksum: 0,
        }))
    }
}
