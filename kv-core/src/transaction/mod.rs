//! The handles through which a closure reads and writes, and the attempt behind them.

pub(crate) mod attempt;
mod commit;
pub(crate) mod estimate;
pub(crate) mod manual;
pub(crate) mod outcome;
pub(crate) mod range;
pub(crate) mod read;
pub(crate) mod retry;
mod validate;
pub(crate) mod write;
