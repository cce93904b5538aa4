//! Field and key types, through a store.

mod boundary_values;
mod macros;
mod order;
mod round_trip;
mod self_describing;
mod time_zones;

use record_layer::{Database, Record, Result, Store};

async fn open<T: Record>(db: &Database) -> Result<Store> {
    db.store("fields").with::<T>().open().await
}

async fn put<T: Record>(store: &Store, record: &T) -> Result<()> {
    store.write(async |tx| tx.put(record).await).await
}

async fn fetch_all<T: Record>(store: &Store) -> Result<Vec<T>> {
    store.read(async |tx| tx.fetch(T::all()).await).await
}

/// Declares a record with one field of the given type. All of them have one stored name.
macro_rules! holder {
    ($name:ident: $(#[$attribute:meta])* $type:ty) => {
        #[record_layer::record(name = "Holder")]
        #[derive(Debug, PartialEq)]
        struct $name {
            #[key]
            id: usize,
            $(#[$attribute])*
            value: $type,
            /// Shows whether the field before it was skipped correctly.
            #[index]
            after: u16,
        }

        impl $name {
            #[allow(dead_code, reason = "some holders are only read")]
            fn new(id: usize, value: $type) -> Self {
                Self { id, value, after: 0xBEEF }
            }
        }
    };
}
use holder;
