//! Collectives by kind, group and size, and the ranks.

use crate::analysis::job::comms::{CommGroup, Comms, ProcessGroupUse, RankRow};
use crate::control::Control;
use crate::output::document::{Cell, Document, Table};
use crate::units::{counted, duration, figure, shortened};

const MAX_GROUPS: usize = 40;
const MAX_RANKS: usize = 32;

fn group_row(group: &CommGroup, uses: &[ProcessGroupUse]) -> [Cell; 12] {
    let purpose = uses
        .iter()
        .find(|it| it.group == group.group)
        .map(|it| format!("{}{}", it.purpose, if it.inferred { "?" } else { "" }));
    let ranks = Cell::number(group.group_size.map(|size| size as f64), |size| {
        format!("{size}{}", if group.group_size_assumed { "?" } else { "" })
    });
    [
        Cell::text(group.kind),
        Cell::text(shortened(group.group.as_deref().unwrap_or("-"), 16)),
        Cell::text(purpose.unwrap_or_default()),
        ranks,
        Cell::quantity(group.bytes, "B"),
        Cell::count(group.calls as u64),
        Cell::time(group.time_us),
        Cell::time(group.waiting_us.map(|_| group.transfer_us)),
        Cell::time(group.waiting_us),
        Cell::rate(group.bus_gb_s),
        Cell::percent(group.link_fraction),
        Cell::percent(group.hidden_fraction),
    ]
}

fn rank_row(rank: &RankRow) -> [Cell; 8] {
    let calls = Cell::count(rank.calls as u64);
    let matched = Cell::count(rank.matched_calls as u64);
    let times = [
        Some(rank.time_us),
        Some(rank.exposed_comm_us),
        rank.waiting_us,
        rank.held_up_us,
        rank.clock_offset_us,
    ];
    let [time, exposed, waiting, held_up, offset] = times.map(Cell::time);
    [
        Cell::count(rank.rank),
        calls,
        matched,
        time,
        exposed,
        waiting,
        held_up,
        offset,
    ]
}

pub(crate) fn document(comms: &Comms) -> Document {
    if comms.rows.is_empty() {
        return Document::default().lines([&comms.straggler_evidence]);
    }
    let mean = |part: fn(&RankRow) -> f64| {
        duration(comms.ranks.iter().map(part).sum::<f64>() / comms.ranks.len() as f64)
    };
    let world = comms
        .world_size
        .map_or(String::new(), |world| format!(" of {world}"));
    let each = if comms.ranks.len() > 1 { " a rank" } else { "" };
    let headline = format!(
        "{}{world} · {} · {}{each} in them, {} exposed",
        counted(comms.ranks.len(), "rank"),
        counted(comms.rows.len(), "collective"),
        mean(|rank| rank.time_us),
        mean(|rank| rank.exposed_comm_us)
    );
    let titles =
        "kind|group|for|>ranks|>size|>calls|>time|>transfer|>waiting|>bus GB/s|>of link|>hidden";
    let uses = comms
        .network
        .as_ref()
        .map_or(&[][..], |network| &network.process_groups);
    let notes = [
        (comms.groups.len() > MAX_GROUPS)
            .then(|| format!("The longest {MAX_GROUPS} of {} rows; {} has all.", comms.groups.len(), Control::Json)),
        (comms.groups.iter().any(|group| group.group_size_assumed) || uses.iter().any(|it| it.inferred))
            .then(|| "? marks an assumed size, or a purpose that is inferred from the collectives.".to_owned()),
        comms.link_gb_s.map(|link| {
            format!(
                "The link is the GPU's own, {} GB/s each way; a network between nodes is slower. Hidden is the time \
             that compute ran too.",
                figure(link)
            )
        }),
    ];
    let mut ranks: Vec<&RankRow> = comms
        .ranks
        .iter()
        .filter(|_| comms.ranks.len() > 1)
        .collect();
    let too_many = (ranks.len() > MAX_RANKS).then(|| {
        ranks.sort_by(|a, b| {
            b.held_up_us
                .unwrap_or(0.0)
                .total_cmp(&a.held_up_us.unwrap_or(0.0))
        });
        format!(
            "The {MAX_RANKS} ranks that held the others up longest; {} has all.",
            Control::Json
        )
    });
    Document::default()
        .lines(
            [headline, comms.straggler_evidence.clone()]
                .into_iter()
                .chain(comms.network.as_ref().map(|it| it.message.clone())),
        )
        .table(
            Table::new(
                titles,
                comms
                    .groups
                    .iter()
                    .take(MAX_GROUPS)
                    .map(|group| group_row(group, uses)),
            )
            .compact(),
        )
        .lines(notes.into_iter().flatten())
        .table(Table::new(
            ">rank|>calls|>matched|>time|>exposed|>waiting|>held others up|>clock offset",
            ranks.into_iter().take(MAX_RANKS).map(rank_row),
        ))
        .lines(too_many)
}
