//! The screen of `comms`: collectives by kind, group and size, and then the ranks.

use super::Per;
use crate::analysis::job::comms::{CommGroup, Comms, ProcessGroupUse, RankRow};
use crate::control::Control;
use crate::output::document::{Cell, Document, Table, TableBuilder};
use crate::units::{counted, figure, shortened};

// Longer tables are left to JSON.
const MAX_GROUPS: usize = 40;
const MAX_RANKS: usize = 32;

/// Overlap is explained if the collectives' times add up to this many times the time in any of them.
const MIN_NOTED_OVERLAP: f64 = 1.02;

pub(crate) fn document(comms: &Comms, per: Per) -> Document {
    if comms.rows.is_empty() {
        return Document::default().lines([&comms.straggler_evidence]);
    }
    let mut opening = vec![headline(comms, per), comms.straggler_evidence.clone()];
    let mut uses: &[ProcessGroupUse] = &[];
    if let Some(network) = &comms.network {
        opening.push(network.message.clone());
        uses = &network.process_groups;
    }
    Document::default()
        .lines(opening)
        .table(groups_table(&comms.groups, uses, per))
        .lines(notes_on_groups(comms, uses))
        .followed_by(ranks_document(&comms.ranks, per))
}

/// Such as `2 ranks of 8 · 120 collectives · 14.0 ms a rank in them, 3.10 ms exposed`.
fn headline(comms: &Comms, per: Per) -> String {
    let mut ranks = counted(comms.ranks.len(), "rank");
    if let Some(world_size) = comms.world_size {
        ranks += &format!(" of {world_size}");
    }
    let collectives = per.counted(comms.rows.len() as u64, "collective");
    let time = mean_time(&comms.ranks, per, |rank| rank.elapsed_us);
    let exposed = mean_time(&comms.ranks, per, |rank| rank.exposed_comm_us);
    let each = if comms.ranks.len() > 1 { " a rank" } else { "" };
    format!("{ranks} · {collectives} · {time}{each} in them, {exposed} exposed")
}

fn mean_time(ranks: &[RankRow], per: Per, time_of: fn(&RankRow) -> f64) -> String {
    per.duration(ranks.iter().map(time_of).sum::<f64>() / ranks.len() as f64)
}

fn groups_table(groups: &[CommGroup], uses: &[ProcessGroupUse], per: Per) -> Table {
    let mut table = TableBuilder::new(groups.iter().take(MAX_GROUPS));
    table.text("kind", |group| group.kind);
    table.text("group", |group| {
        shortened(group.group.as_deref().unwrap_or("-"), 16)
    });
    table.text("for", |group| purpose(group, uses));
    table.number("ranks", group_size);
    table.number("size", |group| Cell::quantity(group.bytes, "B"));
    table.number("calls", |group| per.calls(group.calls as u64));
    table.number("time", |group| per.time(group.time_us));
    table.number("transfer", |group| transfer_time(group, per));
    table.number("waiting", |group| per.time(group.waiting_us));
    table.number("bus GB/s", |group| Cell::rate(group.bus_gb_s));
    table.number("of link", |group| Cell::percent(group.link_fraction));
    table.number("hidden", |group| Cell::percent(group.hidden_fraction));
    table.build().compact()
}

/// What the process group is used for, with a `?` if the trace does not state it.
fn purpose(group: &CommGroup, uses: &[ProcessGroupUse]) -> String {
    match uses.iter().find(|usage| usage.group == group.group) {
        Some(usage) if usage.inferred => format!("{}?", usage.purpose),
        Some(usage) => usage.purpose.to_string(),
        None => String::new(),
    }
}

fn group_size(group: &CommGroup) -> Cell {
    let mark = if group.group_size_assumed { "?" } else { "" };
    let size = group.group_size.map(|size| size as f64);
    Cell::number(size, |size| format!("{size}{mark}"))
}

/// The time of the transfer itself is known only where it can be told from the wait for others.
fn transfer_time(group: &CommGroup, per: Per) -> Cell {
    match group.waiting_us {
        Some(_) => per.time(group.transfer_us),
        None => Cell::time(None),
    }
}

fn notes_on_groups(comms: &Comms, uses: &[ProcessGroupUse]) -> Vec<String> {
    let mut notes = Vec::new();
    if comms.groups.len() > MAX_GROUPS {
        notes.push(format!(
            "The longest {MAX_GROUPS} of {} rows; {} has all.",
            comms.groups.len(),
            Control::Json
        ));
    }
    let has_assumed_size = comms.groups.iter().any(|group| group.group_size_assumed);
    if has_assumed_size || uses.iter().any(|usage| usage.inferred) {
        notes.push(
            "? marks an assumed size, or a purpose that is inferred from the collectives."
                .to_owned(),
        );
    }
    if comms
        .ranks
        .iter()
        .any(|rank| rank.time_us > MIN_NOTED_OVERLAP * rank.elapsed_us)
    {
        notes.push("Collectives overlap. The headline counts each moment once, and the tables count it for each collective.".to_owned());
    }
    if let Some(link_gb_s) = comms.link_gb_s {
        notes.push(format!(
            "The link is the GPU's own, {} GB/s each way; a network between nodes is slower. \
             Hidden is the time that compute ran too.",
            figure(link_gb_s)
        ));
    }
    notes
}

/// The ranks in order or, if there are too many, those that held the others up longest.
fn ranks_document(ranks: &[RankRow], per: Per) -> Document {
    if ranks.len() < 2 {
        return Document::default();
    }
    let mut ranks: Vec<&RankRow> = ranks.iter().collect();
    let mut notes = Vec::new();
    if ranks.len() > MAX_RANKS {
        ranks.sort_by(|a, b| held_up_us(b).total_cmp(&held_up_us(a)));
        ranks.truncate(MAX_RANKS);
        notes.push(format!(
            "The {MAX_RANKS} ranks that held the others up longest; {} has all.",
            Control::Json
        ));
    }

    let mut table = TableBuilder::new(ranks);
    table.number("rank", |rank| Cell::count(rank.rank));
    table.number("calls", |rank| per.calls(rank.calls as u64));
    table.number("matched", |rank| per.calls(rank.matched_calls as u64));
    table.number("time", |rank| per.time(rank.time_us));
    table.number("exposed", |rank| per.time(rank.exposed_comm_us));
    table.number("waiting", |rank| per.time(rank.waiting_us));
    table.number("held others up", |rank| per.time(rank.held_up_us));
    table.number("clock offset", |rank| Cell::time(rank.clock_offset_us));
    Document::default().table(table.build()).lines(notes)
}

fn held_up_us(rank: &RankRow) -> f64 {
    rank.held_up_us.unwrap_or(0.0)
}
