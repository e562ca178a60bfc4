//! Prints the results as a Markdown table.

use std::time::Duration;

#[derive(Clone, Copy)]
pub enum Figure {
    Time(Duration),
    Bytes(u64),
    Count(u64),
}

pub enum Target {
    /// Times the baseline.
    Ratio(f64),
    /// Above the baseline.
    Margin(Duration),
    Limit(Figure),
}

/// How far two figures may differ and still be called flat.
pub const FLAT: Target = Target::Ratio(1.3);

impl From<Duration> for Figure {
    fn from(time: Duration) -> Self {
        Self::Time(time)
    }
}

impl Figure {
    fn value(self) -> f64 {
        match self {
            Self::Time(time) => time.as_secs_f64(),
            Self::Bytes(count) | Self::Count(count) => count as f64,
        }
    }
}

impl std::fmt::Display for Figure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (*self, self.value()) {
            (Self::Time(_), seconds @ 1.0..) => write!(f, "{seconds:.2} s"),
            (Self::Time(_), seconds @ 0.001..) => write!(f, "{:.2} ms", seconds * 1e3),
            (Self::Time(_), seconds) => write!(f, "{:.0} µs", seconds * 1e6),
            (Self::Bytes(_), bytes @ 1_048_576.0..) => write!(f, "{:.1} MiB", bytes / 1_048_576.0),
            (Self::Bytes(_), bytes @ 1024.0..) => write!(f, "{:.0} KiB", bytes / 1024.0),
            (Self::Bytes(bytes), _) => write!(f, "{bytes} B"),
            (Self::Count(count), _) => write!(f, "{count}"),
        }
    }
}

pub fn print_head() {
    println!("| Work | Measured | Baseline | Ratio | Target | Met |\n|---|---|---|---|---|---|");
}

/// `baseline` is missing where its program is not installed, or where there is none.
pub fn row(work: &str, ours: impl Into<Figure>, baseline: Option<(&str, Figure)>, target: Target) {
    let (ours, theirs) = (ours.into(), baseline.map(|(_, figure)| figure.value()));
    let (goal, bound) = match target {
        Target::Ratio(most) => (format!("≤ {most}×"), theirs.map(|theirs| theirs * most)),
        Target::Margin(most) => {
            (format!("≤ baseline + {}", Figure::Time(most)), theirs.map(|theirs| theirs + most.as_secs_f64()))
        }
        Target::Limit(most) => (format!("≤ {most}"), Some(most.value())),
    };
    let met = match bound {
        Some(bound) if ours.value() <= bound => "yes",
        Some(_) => "**no**",
        None => "no baseline",
    };
    let ratio = theirs
        .filter(|theirs| *theirs > 0.0)
        .map(|theirs| format!("{:.2}×", ours.value() / theirs))
        .unwrap_or_default();
    let baseline = baseline.map(|(name, figure)| format!("{name}: {figure}")).unwrap_or_default();
    println!("| {work} | {ours} | {baseline} | {ratio} | {goal} | {met} |");
}
