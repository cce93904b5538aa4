//! Status messages, confirmation prompts and progress bars, on stderr.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use record_layer::Progress;

use crate::exit::ExitStatus;

/// `text` with JSON's escapes for the characters that move a cursor, start an escape code or turn
/// the direction of writing.
pub fn escape_control_characters(text: &str) -> Cow<'_, str> {
    let is_active =
        |c: char| c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_active) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        match c {
            '\n' => escaped.push_str("\\n"),
            '\t' => escaped.push_str("\\t"),
            c if is_active(c) => escaped.push_str(&format!("\\u{:04x}", u32::from(c))),
            c => escaped.push(c),
        }
    }
    escaped.into()
}

/// Prints one line on stderr. A write error is ignored.
pub fn print_status(message: impl Display) {
    _ = writeln!(io::stderr(), "{}", escape_control_characters(&message.to_string()));
}

/// `1 record` or `2 records`.
pub fn format_count(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Confirmation of a destructive action.
#[derive(clap::Args)]
pub struct Confirmation {
    /// Do not ask before destroying data
    #[arg(short, long)]
    yes: bool,
}

impl Confirmation {
    /// Fails unless the user agrees to `action`.
    pub fn confirm(&self, action: impl Display) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        if !io::stdin().is_terminal() {
            return Err(ExitStatus::Usage.with_message(format_args!("pass --yes to {action}")));
        }
        write!(io::stderr(), "Really {}? [y/N] ", escape_control_characters(&action.to_string()))?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        match &*answer.trim().to_lowercase() {
            "y" | "yes" => Ok(()),
            _ => bail!("nothing was changed"),
        }
    }
}

/// A bar, or a counter if `total` is unknown. It shows only on a terminal, and until it is dropped.
pub fn create_progress_bar(task: &str, total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{msg} {wide_bar} {percent}% {eta}"),
        None => (ProgressBar::no_length(), "{spinner} {msg} {human_pos} {elapsed}"),
    };
    let bar = bar
        .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
        .with_message(escape_control_characters(task).into_owned())
        .with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}

/// Like [`create_progress_bar`], for work that reports none.
pub fn create_spinner(task: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {msg} {elapsed}");
    create_progress_bar(task, None).with_style(style.expect("the template is valid"))
}

/// A callback that shows the library's progress on `bar`.
pub fn create_progress_callback(bar: ProgressBar) -> impl Fn(Progress<'_>) + Send + Sync {
    move |progress| bar.set_position(progress.processed)
}
