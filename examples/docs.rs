//! Makes the Rust code in the manual into doctests.

#![cfg(doctest)]

#[doc = include_str!("../README.md")]
mod readme {}

#[doc = include_str!("../docs/guide.md")]
mod guide {}

#[doc = include_str!("../docs/changing-types.md")]
mod changing_types {}

#[doc = include_str!("../docs/cluster.md")]
mod cluster {}

#[doc = include_str!("../docs/transactions.md")]
mod transactions {}
