//! Methods and impls that several types share.

/// Serializes a type as the text that it prints and parses.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = <String as serde::Deserialize>::deserialize(deserializer)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

/// The setters of a builder whose `job_options` field holds callbacks that live for `$lifetime`.
macro_rules! job_option_setters {
    ($lifetime:lifetime) => {
        /// Calls `callback` after each committed batch.
        pub fn on_progress(
            mut self,
            callback: impl Fn($crate::jobs::Progress<'_>) + Send + Sync + $lifetime,
        ) -> Self {
            self.job_options.on_progress = Some(std::sync::Arc::new(callback));
            self
        }

        /// Stops the work with `Cancelled` once `token` is. Committed batches stay.
        pub fn cancel_on(mut self, token: kv_core::CancellationToken) -> Self {
            self.job_options.cancel = Some(token);
            self
        }

        /// Limits the rate to about this many records a second, and at least one.
        pub fn throttle(mut self, records_per_second: u32) -> Self {
            self.job_options.records_per_second = Some(records_per_second.max(1));
            self
        }

        /// Puts no more than this many records in one transaction. The default is 10,000.
        pub fn chunk_records(mut self, max_count: usize) -> Self {
            self.job_options.max_batch_size = max_count.clamp(1, 1_000_000);
            self
        }

        /// Runs this many transactions concurrently. The default is 4; with 1, records are
        /// processed in order. A load keeps their order anyway, and uses two at most.
        pub fn workers(mut self, workers: usize) -> Self {
            self.job_options.workers = workers.max(1);
            self
        }
    };
}

/// Debugs handles by their name alone, so that `unwrap_err` compiles on results that hold them.
macro_rules! debug_as_name {
    ($($type:ident $(<$($generic:tt),*>)?),*) => {$(
        impl $(<$($generic),*>)? std::fmt::Debug for $type $(<$($generic),*>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($type)).finish_non_exhaustive()
            }
        }
    )*};
}

/// Implements `KeyField` for a type that is `Clone`.
macro_rules! key_field {
    ([$($generics:tt)*] $type:ty) => {
        impl<$($generics)*> $crate::field::key::KeyField for $type {
            #[inline]
            fn clone_key(&self) -> Self {
                self.clone()
            }
        }
    };
}

/// Makes types that hold only markers `Copy`, whatever their parameters are.
macro_rules! copy_for_any {
    ($($type:ident<$($generic:ident),*>),*) => {$(
        impl<$($generic),*> Clone for $type<$($generic),*> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<$($generic),*> Copy for $type<$($generic),*> {}
    )*};
}

/// Calls `$implement` with the type parameters of each tuple of one to twelve items.
macro_rules! for_each_tuple {
    ($implement:ident) => {
        for_each_tuple!($implement: A B C D E F G H I J K L);
    };
    ($implement:ident: $first:ident $($rest:ident)*) => {
        $implement!($first $($rest)*);
        for_each_tuple!($implement: $($rest)*);
    };
    ($implement:ident:) => {};
}
