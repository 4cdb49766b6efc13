//! `memory`: bytes by module, the peak, and what to checkpoint. Of a job, it describes the shown
//! rank.

use crate::analysis::memory::{Memory, MemoryRow, memory};
use crate::api::reply::{Ask, Reply, Request};
use crate::api::{Analysis, Scope};
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::output::document::Document;
use crate::output::views;
use crate::units::parse_bytes;
use serde::{Deserialize, Serialize};

/// By default people see this many levels of the module tree, and programs get them all.
const DEFAULT_SHOWN_DEPTH: usize = 3;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MemoryQuestion {
    /// Also plans which blocks to recompute.
    pub checkpoint: Option<CheckpointGoal>,
    /// Keeps this many levels of the module tree.
    pub depth: Option<usize>,
}

/// What a plan for activation checkpointing aims at.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum CheckpointGoal {
    LowestPeak,
    /// The least added time that keeps the activations within this many bytes.
    Budget(u64),
}

/// Python gives a budget such as `20GB`, or no text for the lowest peak.
impl TryFrom<String> for CheckpointGoal {
    type Error = String;

    fn try_from(text: String) -> std::result::Result<Self, String> {
        match parse_bytes(&text) {
            Some(bytes) => Ok(Self::Budget(bytes)),
            None if text.is_empty() => Ok(Self::LowestPeak),
            None => Err(format!(
                "'{text}' is no budget; give a size such as 500MB or 20GB"
            )),
        }
    }
}

impl CheckpointGoal {
    fn budget_bytes(self) -> Option<u64> {
        match self {
            Self::LowestPeak => None,
            Self::Budget(bytes) => Some(bytes),
        }
    }
}

pub(crate) struct MemoryReply {
    memory: Memory,
    /// How many levels of the module tree the document shows.
    shown_depth: usize,
}

impl Ask for MemoryQuestion {
    type Reply = MemoryReply;

    fn ask(&self, analysis: &Analysis, _: Request) -> Result<MemoryReply> {
        let plan_budget = self.checkpoint.map(CheckpointGoal::budget_bytes);
        let mut memory = memory(&analysis.view, plan_budget)?;
        if let Some(depth) = self.depth {
            memory.rows.retain(|row| row.depth() < depth);
        }
        let mut diagnostics = analysis.diagnostics_without_costs(Scope::ShownRank);
        diagnostics.append(&mut memory.diagnostics);
        memory.diagnostics = diagnostics;
        Ok(MemoryReply {
            memory,
            shown_depth: self.depth.unwrap_or(DEFAULT_SHOWN_DEPTH),
        })
    }
}

impl Reply for MemoryReply {
    type Row = MemoryRow;

    fn rows(&self) -> &[MemoryRow] {
        &self.memory.rows
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.memory.diagnostics
    }

    fn document(&self) -> Document {
        if self.memory.checkpoint.is_some() {
            // The plan takes the place of the table of modules.
            return views::memory::document(&self.memory);
        }
        views::memory::document(&top_levels(&self.memory, self.shown_depth))
    }

    fn json(&self) -> impl Serialize {
        &self.memory
    }
}

/// A copy of `memory` for its document, with only the first `depth` levels of the module tree.
fn top_levels(memory: &Memory, depth: usize) -> Memory {
    let mut rows = Vec::new();
    for row in memory.rows.iter().filter(|row| row.depth() < depth) {
        rows.push(MemoryRow {
            name: row.name.clone(),
            modules: row.modules.clone(),
            ..*row
        });
    }
    Memory {
        rows,
        peak_op: memory.peak_op.clone(),
        peak_module: memory.peak_module.clone(),
        over_time: memory.over_time.clone(),
        checkpoint: None,
        diagnostics: Vec::new(),
        ..*memory
    }
}
