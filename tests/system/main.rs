//! The whole stack under faults. `docs/guarantees.md` says which guarantee each test checks.

mod backup;
mod cascade_memory;
mod contention;
mod corruption;
mod format;
mod fuzz;
mod kill;
mod layering;
mod misuse;
mod simulation;
mod support;
mod tenants;
