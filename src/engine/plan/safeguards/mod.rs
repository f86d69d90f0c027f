//! Keeps from DataFusion 55's optimiser what it would get wrong. `tests/sql/optimiser.slt` has a query for each case.

mod correlations;
mod expressions;
mod names;
mod null_keys;
mod refusals;
mod zeros;

pub use self::correlations::{has_correlation, with_sound_correlations};
pub use self::expressions::guarded;
pub use self::names::WhereNamesAreSafe;
pub use self::null_keys::{PlainJoinKeys, with_null_safe_keys};
