//! A self-describing value is read back as written, or rejected.

use std::collections::BTreeMap;

use record_layer::Result;
use record_layer::prelude::*;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value as Json;

use crate::{fetch_all, holder, open, put};

/// Stores a value and asserts that it reads back equal, or returns the kind of the write error.
macro_rules! round_trip {
    ($value:expr, $type:ty) => {{
        holder!(Holder: #[field(self_describing)] $type);
        let store = open::<Holder>(&Database::memory()).await?;
        let record = Holder::new(0, $value);
        let result = put(&store, &record).await.map_err(|error| error.kind());
        assert_eq!(fetch_all::<Holder>(&store).await?, Vec::from_iter(result.is_ok().then_some(record)));
        result
    }};
}

#[derive(Serialize, Deserialize, Debug, PartialEq)]
struct Newtype(Option<u8>);

#[derive(Serialize, Deserialize, Debug, PartialEq)]
enum Change {
    Set { value: Option<Json> },
}

#[tokio::test]
async fn some_that_would_read_back_as_none_is_rejected() -> Result<()> {
    let results = [
        round_trip!(vec![Some(Some(1)), Some(None)], Vec<Option<Option<u8>>>),
        round_trip!((Some(()),), (Option<()>,)),
        round_trip!([Some(Newtype(None))], [Option<Newtype>; 1]),
        round_trip!([(Some(None), 1)].into(), BTreeMap<Option<Option<u8>>, u8>),
        round_trip!(Change::Set { value: Some(Json::Null) }, Change),
        round_trip!(Some(Some(None)), Option<Option<Option<u8>>>),
    ];
    assert_eq!(results, [Err(ErrorKind::InvalidInput); 6]);
    Ok(())
}

/// Distinguishes `Some(None)` from `None` by omitting the field for the latter.
#[derive(Serialize, Deserialize, Debug, PartialEq)]
struct Patch {
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "wrap_in_some")]
    value: Option<Option<u8>>,
}

fn wrap_in_some<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Option<u8>>, D::Error> {
    Option::deserialize(input).map(Some)
}

#[tokio::test]
async fn unambiguous_options_are_stored() -> Result<()> {
    let results = [
        round_trip!(vec![Some(Some(0xF6)), None], Vec<Option<Option<u8>>>),
        round_trip!((Some(vec![None]), u128::MAX), (Option<Vec<Option<u8>>>, u128)),
        round_trip!(Patch { value: Some(None) }, Patch),
        round_trip!(Patch { value: None }, Patch),
    ];
    assert_eq!(results, [Ok(()); 4]);
    Ok(())
}
