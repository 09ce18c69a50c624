//! A drawing that needs no Graphviz: switches in rows by level, and each leaf's hosts in a column below it.

use std::collections::HashMap;

use text::escape_markup;

use super::is_sick;
use crate::{Guid, Node, Tiers, Topology};

const COLUMN: usize = 190;
const BOX: (usize, usize) = (160, 22);
const LEVEL: usize = 150;
const ROW: usize = 28;
const MARGIN: usize = 20;
const LETTERS: usize = 23;
const STYLE: &str = "<style>text{font:11px monospace;text-anchor:middle}rect{fill:#f4f4f4;stroke:#666}\
                     .switch rect{fill:#d8e6f7}path{fill:none;stroke:#99a}path.sick{stroke:#d00;stroke-width:3}</style>";

pub fn svg(topology: &Topology) -> String {
    let centres = lay_out(topology);
    let width = centres.values().map(|&(x, _)| x + COLUMN / 2).max().unwrap_or(0) + MARGIN;
    let height = centres.values().map(|&(_, y)| y + ROW).max().unwrap_or(0) + MARGIN;
    let mut text = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" \
         style=\"background:#fff\">\n{STYLE}\n"
    );
    let mut cables: Vec<_> = topology.cables().collect();
    cables.sort_by_key(is_sick);
    for cable in cables {
        let [(x1, y1), (x2, y2)] = cable.ends.map(|end| centres[&end.guid]);
        let is_in_column = x1 == x2 && cable.ends.iter().any(|end| !topology.is_switch(end.guid));
        let course = match is_in_column {
            true => format!("M{x1} {y1}h-{}V{y2}H{x2}", BOX.0 / 2 + 8),
            false if y1 == y2 => {
                format!("M{x1} {y1}Q{} {} {x2} {y2}", x1.midpoint(x2), y1.saturating_sub(2 * ROW))
            }
            false => format!("M{x1} {y1}L{x2} {y2}"),
        };
        let class = if is_sick(&cable) { " class=\"sick\"" } else { "" };
        let rate = cable.rate().map(|rate| format!(", {rate}")).unwrap_or_default();
        let title = escape_markup(&topology.cable_label(cable.ends[0]));
        text += &format!("<path{class} d=\"{course}\"><title>{title}{rate}</title></path>\n");
    }
    for node in topology.nodes() {
        text += &boxed(node, centres[&node.guid]);
    }
    text + "</svg>\n"
}

fn boxed(node: &Node, (x, y): (usize, usize)) -> String {
    let class = if node.is_switch() { "switch" } else { "host" };
    let (title, label) = (
        escape_markup(&node.name()),
        escape_markup(&node.short_name().chars().take(LETTERS).collect::<String>()),
    );
    let (width, height) = BOX;
    format!(
        "<g class=\"{class}\"><title>{title} {}</title><rect x=\"{}\" y=\"{}\" width=\"{width}\" height=\"{height}\" rx=\"3\"/>\
         <text x=\"{x}\" y=\"{}\">{label}</text></g>\n",
        node.guid,
        x - width / 2,
        y - height / 2,
        y + 4
    )
}

fn lay_out(topology: &Topology) -> HashMap<Guid, (usize, usize)> {
    let tiers = Tiers::new(topology);
    let mut rows: Vec<Vec<Guid>> = Vec::new();
    let mut below: HashMap<Guid, Vec<Guid>> = HashMap::new();
    for node in topology.nodes() {
        let switch = node.cabled().map(|(_, far)| far.guid).find(|&far| topology.is_switch(far));
        if let Some(switch) = switch.filter(|_| !node.is_switch()) {
            below.entry(switch).or_default().push(node.guid);
            continue;
        }
        let level = tiers.level(node.guid);
        rows.resize(rows.len().max(level + 1), Vec::new());
        rows[level].push(node.guid);
    }
    let width = rows.iter().map(Vec::len).max().unwrap_or(0) * COLUMN;
    let (mut centres, mut y) = (HashMap::new(), MARGIN + ROW);
    for row in rows.iter().rev() {
        let mut longest = 0;
        for (column, &guid) in row.iter().enumerate() {
            let x = MARGIN + width * (2 * column + 1) / (2 * row.len());
            let hosts = below.remove(&guid).unwrap_or_default();
            longest = longest.max(hosts.len());
            centres.extend(
                [guid].into_iter().chain(hosts).zip(0..).map(|(guid, place)| (guid, (x, y + place * ROW))),
            );
        }
        y += LEVEL + longest * ROW;
    }
    centres
}
