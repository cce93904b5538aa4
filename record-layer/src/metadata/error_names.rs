//! Sets `Error::record_type` and `Error::index_name` from the table or index that an error concerns.

use super::index::Index;
use super::table::Table;
use crate::error::Error;

impl Table {
    #[cold]
    pub fn attach_names(&self, error: Error) -> Error {
        error.with_record_type(&self.definition.name)
    }
}

impl Index {
    #[cold]
    pub fn attach_names(&self, error: Error) -> Error {
        let (label, name) = (self.to_string(), &self.definition.name);
        let record_type = label.strip_suffix(&format!("::{name}"));
        error.with_index(record_type.expect("an index displays as `type::name`"), name)
    }
}
