//! Turns one chunk into records. A chunk that is not valid JSON is repaired and parsed again.

use super::chunks::Chunk;
use super::decode::{Decoder, Repeats, TooManyDims};
use super::json::{TapeBuffers, leading_comma};
use super::records::Records;
use super::repair::{Damage, OpenEnd, repair};
use super::strip::{may_be_annotated, without_annotations};
use crate::read::limits::MAX_EVENT_VALUES;
use crate::read::problem::Problem;
use crate::read::symbols::SymbolCache;
use crate::trace::{Dtype, Symbols};
use std::sync::Mutex;
use xxhash_rust::xxh3::xxh3_64;

/// What came of parsing a chunk.
pub(super) struct Parsed {
    pub records: Records,
    /// The checksum of the chunk as it is in the file.
    pub checksum: u64,
    pub was_repaired: bool,
    /// Whether earlier annotations were removed.
    pub was_stripped: bool,
    pub damage: Damage,
    /// Where in the last chunk the events end. `None` there means that the file is cut off.
    pub tail_at: Option<usize>,
}

/// `Ok(None)` means that the chunk ends inside an event, and must be joined with the next.
pub(super) type Outcome = Result<Option<Parsed>, Problem>;

/// The records of valid text.
struct Decoded {
    records: Records,
    was_stripped: bool,
}

/// One thread's parser, which reuses its buffers and caches from chunk to chunk.
pub(super) struct Parser<'a> {
    tape: TapeBuffers,
    decoder: Decoder<'a>,
    repeats: Repeats,
}

impl<'a> Parser<'a> {
    pub fn new(symbols: &'a Mutex<Symbols>, given_dtype: Option<Dtype>) -> Self {
        Self {
            tape: TapeBuffers::new(),
            decoder: Decoder::new(SymbolCache::new(symbols), given_dtype),
            repeats: Repeats::new(),
        }
    }

    pub fn parse(&mut self, chunk: &Chunk, open_end: OpenEnd) -> Outcome {
        // Only a huge event makes a chunk large enough to pass this limit.
        Problem::check_values(&chunk.bytes, MAX_EVENT_VALUES, chunk.offset)?;
        let checksum = xxh3_64(&chunk.bytes);
        if can_skip_repair(chunk)
            && let Some(decoded) = self.decode_as_it_is(chunk)?
        {
            return Ok(Some(Parsed {
                records: decoded.records,
                checksum,
                was_repaired: false,
                was_stripped: decoded.was_stripped,
                damage: Damage::default(),
                tail_at: None,
            }));
        }

        let Some(repaired) = repair(chunk, open_end)? else {
            return Ok(None);
        };
        // Values are counted by their commas, and repair puts in the commas that were missing.
        Problem::check_values(&repaired.text, MAX_EVENT_VALUES, chunk.offset)?;
        // Repaired text is valid, so depth is the one thing that the parser can still object to.
        let decoded = self
            .decode(&repaired.text, chunk.offset)?
            .ok_or(Problem::TooDeep(chunk.offset))?;
        Ok(Some(Parsed {
            records: decoded.records,
            checksum,
            was_repaired: true,
            was_stripped: decoded.was_stripped,
            damage: repaired.damage,
            tail_at: repaired.tail_at,
        }))
    }

    /// `Ok(None)` if the chunk needs repair.
    fn decode_as_it_is(&mut self, chunk: &Chunk) -> Result<Option<Decoded>, Problem> {
        match self
            .repeats
            .decode(&chunk.bytes, &mut self.tape, &mut self.decoder)
        {
            Some(records) => Ok(Some(Decoded {
                records,
                was_stripped: false,
            })),
            None => self.decode(&chunk.bytes, chunk.offset),
        }
    }

    /// `Ok(None)` if the text is not valid JSON. `offset` is the position to give in a message.
    fn decode(&mut self, text: &[u8], offset: u64) -> Result<Option<Decoded>, Problem> {
        let stripped = self.strip(text);
        let text = stripped.as_deref().unwrap_or(text);
        let mut records = Records::default();
        let outcome = self.tape.with_events(text, |events, text| {
            self.decoder.decode_into(events, text, &mut records)
        });
        match outcome {
            Some(Ok(())) => Ok(Some(Decoded {
                records,
                was_stripped: stripped.is_some(),
            })),
            Some(Err(TooManyDims)) => Err(Problem::TooManyDims(offset)),
            None => Ok(None),
        }
    }

    /// The text without earlier annotations, if it is valid and has any.
    fn strip(&mut self, text: &[u8]) -> Option<Vec<u8>> {
        if !may_be_annotated(text) {
            return None;
        }
        self.tape.with_events(text, without_annotations).flatten()
    }
}

/// Whether the chunk may go straight to the JSON parser. Repair changes no event that is valid, so
/// a chunk that takes the longer way gives the same records.
fn can_skip_repair(chunk: &Chunk) -> bool {
    // The parser never sees the leading comma, so it would not notice a missing or a needless one.
    let has_comma = leading_comma(&chunk.bytes).is_some();
    let needs_comma = !chunk.is_first;
    // The parser reserves memory for every token before it checks any, and junk can have a token
    // in each byte. Repair checks each event first.
    let could_flood_parser = chunk.bytes.len() > MAX_EVENT_VALUES;
    // In the last chunk, it is repair that finds where the events end.
    has_comma == needs_comma && !could_flood_parser && !chunk.is_last
}
