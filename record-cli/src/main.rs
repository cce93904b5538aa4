//! `records`: inspects, changes and maintains any record-layer database.
//!
//! `commands` has what each command does. They open their database through `global_options`, read files
//! through `input` and print through `output`, and those two serialize values with `format`.
//! `sql` translates statements into the library's queries.

mod commands;
mod exit;
mod format;
mod global_options;
mod input;
mod output;
mod sql;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

/// Values nest deeply, and the main thread's stack is small on some systems.
const STACK_BYTES: usize = 32 << 20;

/// Inspect, query, import, export and repair a record-layer database
#[derive(Parser)]
#[command(
    name = "records",
    version,
    after_help = "\
Exit codes: 0 done, 1 failed, 2 wrong usage, 3 not found, 4 input refused, 5 busy, 6 damaged data"
)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    globals: global_options::GlobalOptions,
}

#[tokio::main(flavor = "current_thread")]
async fn run(Arguments { command, globals }: Arguments) -> ExitCode {
    command.run(&globals).await.map_or_else(|error| exit::report(&error), |()| ExitCode::SUCCESS)
}

fn main() -> std::io::Result<ExitCode> {
    let arguments = Arguments::parse();
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(|| run(arguments))?;
    Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
}
