//! Bars and dots as SVG.

use text::escape_html;

use super::words;

const WIDTH: f64 = 960.0;
const HEIGHT: f64 = 270.0;
const LEFT: f64 = 70.0;
const RIGHT: f64 = WIDTH - 40.0;
const TOP: f64 = 30.0;
const BOTTOM: f64 = HEIGHT - 45.0;
const MOST_LABELS: usize = 10;
const LETTERS_ACROSS: usize = 100;

#[derive(Debug, Clone, PartialEq)]
pub struct Chart {
    pub title: String,
    pub(super) x_name: &'static str,
    pub(super) y_name: &'static str,
    pub(super) marks: Vec<Mark>,
    pub(super) has_bars: bool,
    /// A dashed line between two points, which are cut to the chart's size.
    pub(super) guide: Option<[(f64, f64); 2]>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Mark {
    /// Of a bar, its number.
    pub x: f64,
    pub y: f64,
    pub label: String,
    /// A dot's area grows with it.
    pub weight: f64,
    pub stands_out: bool,
}

/// Round values from 0 to at least `most`.
fn ticks(most: f64) -> Vec<f64> {
    let most = if most > 0.0 { most } else { 1.0 };
    let unit = 10_f64.powf((most / 4.0).log10().floor());
    let step = [1.0, 2.0, 5.0]
        .map(|factor| factor * unit)
        .into_iter()
        .find(|step| most / step <= 5.0)
        .unwrap_or(10.0 * unit);
    (0..=(most / step).ceil() as u32).map(|number| f64::from(number) * step).collect()
}

fn figure(value: f64) -> String {
    if value >= 100.0 { words::amount(value) } else { ((value * 1e4).round() / 1e4).to_string() }
}

/// Labels such as paths differ at their ends.
fn shortened(label: &str, room: usize) -> String {
    match label.chars().count() {
        length if length > room => format!("…{}", label.chars().skip(length - room + 1).collect::<String>()),
        _ => label.to_owned(),
    }
}

fn text(x: f64, y: f64, anchor: &str, text: &str) -> String {
    format!("<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\">{}</text>", escape_html(text))
}

impl Chart {
    /// Each bar is its number, its label and its height.
    pub(super) fn bars(
        title: &str,
        names: [&'static str; 2],
        bars: impl IntoIterator<Item = (i64, String, f64)>,
    ) -> Self {
        let mark = |(number, label, y): (i64, String, f64)| Mark {
            x: number as f64,
            y,
            label,
            weight: 1.0,
            stands_out: false,
        };
        Self { has_bars: true, ..Self::dots(title, names, bars.into_iter().map(mark).collect()) }
    }

    pub(super) fn dots(title: &str, [x_name, y_name]: [&'static str; 2], marks: Vec<Mark>) -> Self {
        Self { title: title.to_owned(), x_name, y_name, marks, has_bars: false, guide: None }
    }

    pub fn svg(&self) -> String {
        let most = |of: fn(&Mark) -> f64| self.marks.iter().map(of).fold(0.0, f64::max);
        let level = self.guide.filter(|[from, to]| from.1 == to.1).map_or(0.0, |[from, _]| from.1);
        let (x_ticks, y_ticks) = (ticks(most(|mark| mark.x)), ticks(most(|mark| mark.y).max(level)));
        let (x_from, x_to) =
            if self.has_bars { (-0.5, most(|mark| mark.x) + 0.5) } else { (0.0, x_ticks[x_ticks.len() - 1]) };
        let y_to = y_ticks[y_ticks.len() - 1];
        let x_at = |x: f64| LEFT + (x.clamp(x_from, x_to) - x_from) / (x_to - x_from) * (RIGHT - LEFT);
        let y_at = |y: f64| BOTTOM - y.clamp(0.0, y_to) / y_to * (BOTTOM - TOP);
        let line = |class: &str, [from, to]: [(f64, f64); 2]| {
            let (x1, y1, x2, y2) = (x_at(from.0), y_at(from.1), x_at(to.0), y_at(to.1));
            format!("<line class=\"{class}\" x1=\"{x1:.1}\" y1=\"{y1:.1}\" x2=\"{x2:.1}\" y2=\"{y2:.1}\"/>")
        };

        let mut svg = format!(
            "<svg viewBox=\"0 0 {WIDTH} {HEIGHT}\" role=\"img\" aria-label=\"{}\">",
            escape_html(&self.title)
        );
        svg += &(text(4.0, 14.0, "start", self.y_name)
            + &text((LEFT + RIGHT) / 2.0, HEIGHT - 4.0, "middle", self.x_name));
        for &y in &y_ticks {
            svg += &(line("grid", [(x_from, y), (x_to, y)])
                + &text(LEFT - 8.0, y_at(y) + 4.0, "end", &figure(y)));
        }
        let mut labels: Vec<_> = x_ticks.iter().map(|&x| (x, figure(x))).collect();
        if self.has_bars {
            let room = (LETTERS_ACROSS / self.marks.len().max(1)).max(16);
            labels = self.marks.iter().map(|mark| (mark.x, shortened(&mark.label, room))).collect();
            labels.dedup_by(|next, kept| next.0 - kept.0 < (x_to - x_from) / MOST_LABELS as f64);
        }
        labels.iter().for_each(|(x, label)| svg += &text(x_at(*x), BOTTOM + 20.0, "middle", label));
        let heaviest = most(|mark| mark.weight);
        // Those that stand out come last, so that no other hides them.
        let (outstanding, plain): (Vec<_>, Vec<_>) = self.marks.iter().partition(|mark| mark.stands_out);
        for mark in plain.into_iter().chain(outstanding) {
            let (x, y, class) = (x_at(mark.x), y_at(mark.y), if mark.stands_out { "alert" } else { "plain" });
            let (label, width) =
                (escape_html(&mark.label), (0.8 * (RIGHT - LEFT) / (x_to - x_from)).clamp(0.5, 80.0));
            svg += &match self.has_bars {
                true => format!(
                    "<rect x=\"{:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{:.1}\"><title>{label}: {}</title></rect>",
                    x - width / 2.0,
                    BOTTOM - y,
                    words::amount(mark.y)
                ),
                false => format!(
                    "<circle class=\"{class}\" cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"{:.1}\"><title>{label}</title></circle>",
                    3.0 + 8.0 * (mark.weight / heaviest).sqrt()
                ),
            };
        }
        svg + &self.guide.map(|guide| line("guide", guide)).unwrap_or_default() + "</svg>"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_labels_keep_their_ends() {
        let bar = |number| (number, format!("{}/policy-{number}.toml", "/folder".repeat(20)), 1.0);
        let svg = Chart::bars("", ["", ""], [0, 1].map(bar)).svg();
        assert!(svg.contains("/policy-0.toml</text>") && svg.contains("/policy-1.toml</text>"), "{svg}");
    }

    #[test]
    fn a_marked_dot_lies_above_its_equals() {
        let dot = |stands_out| Mark { x: 1.0, y: 1.0, label: String::new(), weight: 1.0, stands_out };
        let svg = Chart::dots("", ["", ""], vec![dot(true), dot(false)]).svg();
        assert!(svg.find("\"alert\"") > svg.find("\"plain\""), "{svg}");
    }
}
