//! Running SQL statements from an argument or from stdin.

use std::io::{self, BufRead, BufReader, IsTerminal, Write};

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use record_layer::Store;

use crate::exit::{self, ExitStatus};
use crate::format::{ParseOptions, time};
use crate::global_options::{Access, GlobalOptions};
use crate::sql::{self, StatementSplitter};

const READ_BUFFER_BYTES: usize = 256 << 10;

#[derive(clap::Args)]
pub struct Sql {
    /// The name of a store
    store: String,
    /// Such as "SELECT * FROM User WHERE age >= 18" [default: statements on stdin, separated by `;`]
    statement: Option<String>,
    /// Also read dates in this strptime format, such as '%d.%m.%Y %H:%M'; may be repeated
    #[arg(long, value_name = "FORMAT")]
    date_format: Vec<String>,
    /// The zone of timestamps that have no offset
    #[arg(long, value_name = "ZONE", default_value = "UTC", value_parser = time::parse_time_zone)]
    time_zone: TimeZone,
}

impl Sql {
    pub async fn run(self, globals: &GlobalOptions) -> Result<()> {
        let mut session = Session {
            globals,
            store_name: &self.store,
            parse_options: ParseOptions::for_dates(self.date_format, self.time_zone),
            is_interactive: self.statement.is_none() && io::stdin().is_terminal(),
            statement_count: 0,
        };
        let Some(text) = self.statement else {
            return session
                .run_input(BufReader::with_capacity(READ_BUFFER_BYTES, io::stdin()))
                .await;
        };
        session.run_input(text.as_bytes()).await?;
        match session.statement_count {
            0 => Err(ExitStatus::Usage.with_message("the argument STATEMENT is empty")),
            _ => Ok(()),
        }
    }
}

struct Session<'a> {
    globals: &'a GlobalOptions,
    store_name: &'a str,
    parse_options: ParseOptions,
    /// Whether to prompt, and to continue after a failed statement.
    is_interactive: bool,
    statement_count: u64,
}

impl Session<'_> {
    /// Runs each statement of `input` as soon as it is complete.
    async fn run_input(&mut self, mut input: impl BufRead) -> Result<()> {
        if self.is_interactive {
            self.open_store().await?;
        }
        let mut splitter = StatementSplitter::default();
        loop {
            if self.is_interactive {
                write!(io::stderr(), "{}> ", if splitter.is_empty() { "sql" } else { "..." })?;
            }
            let bytes = input.fill_buf().context("cannot read stdin")?;
            let byte_count = bytes.len();
            let statements =
                if byte_count == 0 { splitter.finish() } else { splitter.push(bytes) }?;
            input.consume(byte_count);
            // A read-only handle sees no later commit, so each read of `input` gets a new one.
            if !statements.is_empty() || (byte_count == 0 && self.statement_count == 0) {
                self.run_statements(&self.open_store().await?, &statements).await?;
            }
            if byte_count == 0 {
                return Ok(());
            }
        }
    }

    async fn open_store(&self) -> Result<Store> {
        self.globals.store(self.store_name, Access::Read).await
    }

    async fn run_statements(&mut self, store: &Store, statements: &[String]) -> Result<()> {
        for statement in statements {
            self.statement_count += 1;
            match sql::run_statement(store, statement, &self.parse_options, self.globals).await {
                Ok(()) => {}
                Err(error) if self.is_interactive => _ = exit::report(&error),
                Err(error) if self.statement_count == 1 && statements.len() == 1 => {
                    return Err(error);
                }
                Err(error) => {
                    return Err(error.context(format!("statement {}", self.statement_count)));
                }
            }
        }
        Ok(())
    }
}
