//! Clock readings and durations.

use std::{
    sync::{Mutex, PoisonError},
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use jiff::{SpanRelativeTo, fmt::friendly::SpanParser};

/// Milliseconds since 1970.
pub type Millis = i64;

pub fn now() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as Millis)
}

/// Whoever waits on `awake` reads it at least this often.
pub const HEARTBEAT: Duration = Duration::from_millis(100);

/// A clock for deadlines, which stands still while this process or the machine is suspended. Nothing tells a process of
/// that, but it shows as a gap between two readings.
pub fn awake() -> Duration {
    static LAST: Mutex<Option<(Instant, Duration)>> = Mutex::new(None);
    let (mut last, now) = (LAST.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
    let total = last.map_or(Duration::ZERO, |(then, total)| total + (now - then).min(2 * HEARTBEAT));
    last.insert((now, total)).1
}

/// A negative span, as after the clock has jumped back, is none.
pub fn millis(span: Millis) -> Duration {
    Duration::from_millis(span.max(0) as u64)
}

/// Seconds, or text such as `10m` or `1h 30m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const LONGEST: f64 = 3.2e8;
    let seconds = text.trim().parse::<f64>().ok().or_else(|| {
        let span = SpanParser::new().parse_span(text.trim()).ok()?;
        Some(span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.as_secs_f64())
    });
    match seconds {
        Some(seconds @ 0.0..=LONGEST) => Ok(Duration::from_secs_f64(seconds)),
        Some(LONGEST..) => {
            Err(format!("`{text}` is too long: a duration is at most {LONGEST} seconds, about ten years"))
        }
        _ => Err(format!("`{text}` is not a duration; give seconds, or text such as \"90s\", \"10m\" or \"2h\"")),
    }
}

pub fn show_duration(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{}ms", duration.as_millis()),
        1..10 => format!("{:.1}s", duration.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}
