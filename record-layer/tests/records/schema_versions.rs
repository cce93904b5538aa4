//! Random chains of type descriptors, with all their clients reading and writing one store, against a model.

use std::collections::BTreeMap;

use fastrand::Rng;
use record_layer::Result;
use record_layer::prelude::*;

use crate::support::{assert_verifies, open};
use crate::type_generator::{KEY, Type, VERSIONS, Value, Version};

const VERSION_COUNT: usize = 5;

/// Evaluates `$body` with `$name` as the type of client `$version`.
macro_rules! with_version_type {
    ($version:expr, $name:ident => $body:expr) => {
        with_version_type!($version, $name => $body, 0 1 2 3 4)
    };
    ($version:expr, $name:ident => $body:expr, $($number:literal)*) => {
        match $version {
            $($number => {
                type $name = Version<$number>;
                $body
            })*
            _ => unreachable!(),
        }
    };
}

/// `value`, which version `written` wrote, as a `ty`; or `None` if that cannot hold it.
fn convert_value(value: &Value, written: usize, ty: &Type) -> Option<Value> {
    Some(match (ty, value) {
        (Type::Option(_), Value::None) => Value::None,
        (Type::Option(inner), _) => convert_value(value, written, inner)?,
        (Type::Number(bits), Value::Number(number)) if u128::from(*number) >> bits == 0 => {
            value.clone()
        }
        (Type::Text, Value::Text(_)) => value.clone(),
        (Type::List(item) | Type::Map(item), Value::Items(items)) => {
            let items =
                items.iter().map(|(&key, value)| Some((key, convert_value(value, written, item)?)));
            Value::Items(items.collect::<Option<_>>()?)
        }
        (Type::Struct(fields, _), Value::Struct(values)) => {
            let fields = fields.iter().map(|field| {
                let (written, value) = match (values.get(&field.id), &field.added) {
                    (Some(value), _) => (written, value),
                    (None, Some((added, default))) if *added > written => (*added, default),
                    (None, _) => (written, &Value::None),
                };
                Some((field.id, convert_value(value, written, &field.ty)?))
            });
            Value::Struct(fields.collect::<Option<_>>()?)
        }
        (Type::Enum(variants), Value::Variant(id, fields)) => {
            let variant = variants.iter().find(|variant| variant.id == *id)?;
            Value::Variant(*id, convert_value(fields, written, &variant.ty)?.into())
        }
        _ => return None,
    })
}

/// Gives `new` what `old` has in the fields that the client's `own` value lacks.
fn merge_unknown_fields(own: &Value, new: &mut Value, old: &Value) {
    match (own, new, old) {
        (Value::Struct(own), Value::Struct(new), Value::Struct(old))
        | (Value::Items(own), Value::Items(new), Value::Items(old)) => {
            for (id, new) in new {
                match own.get(id) {
                    Some(own) => merge_unknown_fields(own, new, &old[id]),
                    None => new.clone_from(&old[id]),
                }
            }
        }
        (Value::Variant(_, own), Value::Variant(id, new), Value::Variant(same, old))
            if id == same =>
        {
            merge_unknown_fields(own, new, old);
        }
        _ => {}
    }
}

#[derive(Default)]
struct Model {
    versions: Vec<Type>,
    /// Each record's value, and the version whose fields that has.
    rows: BTreeMap<u8, (Value, usize)>,
    rejection_count: usize,
    carried: usize,
}

impl Model {
    fn evolve(&mut self, rng: &mut Rng) {
        let mut next = self.versions.last().cloned().unwrap_or_else(|| Type::record(rng));
        // A client with the outline of an earlier one is that one.
        while self.versions.iter().any(|earlier| earlier.outline() == next.outline()) {
            next = self.versions.last().unwrap().clone();
            next.change(self.versions.len(), rng);
        }
        self.versions.push(next);
        VERSIONS.set(self.versions.clone());
    }

    fn get(&self, key: u8, version: usize) -> Option<Value> {
        let (value, written) = &self.rows[&key];
        convert_value(value, *written, &self.versions[version])
    }

    /// Whether the client can store `own` without losing anything.
    fn replace(&mut self, key: u8, version: usize, own: &Value) -> bool {
        let latest = self.versions.len() - 1;
        let plain = convert_value(own, version, &self.versions[latest]).unwrap();
        let mut carried = plain.clone();
        merge_unknown_fields(own, &mut carried, &self.get(key, latest).unwrap());
        if carried == plain {
            self.rows.insert(key, (own.clone(), version));
        } else if convert_value(&carried, latest, &self.versions[version]).as_ref() == Some(own) {
            self.rows.insert(key, (carried, latest));
            self.carried += 1;
        } else {
            return false;
        }
        true
    }

    /// What the store said, if it was not a rejection.
    fn ignore_schema_mismatch<T>(&mut self, outcome: Result<T>) -> Option<T> {
        self.rejection_count += usize::from(outcome.is_err());
        outcome
            .inspect_err(|error| assert_eq!(error.kind(), ErrorKind::SchemaMismatch, "{error}"))
            .ok()
    }
}

async fn run_random_write(model: &mut Model, stores: &[Store], rng: &mut Rng, seed: u64) {
    let key = rng.u8(..4);
    let is_fresh = !model.rows.contains_key(&key) || rng.u8(..3) == 0;
    // Records that the latest client made have the most for the others to carry over.
    let version = if is_fresh && rng.bool() { stores.len() - 1 } else { rng.usize(..stores.len()) };
    let (store, ty) = (&stores[version], model.versions[version].clone());
    let own = if is_fresh {
        let Value::Struct(mut fields) = ty.value(rng) else { unreachable!() };
        fields.insert(KEY, Value::Number(key.into()));
        model.rows.insert(key, (Value::Struct(fields.clone()), version));
        Value::Struct(fields)
    } else if let Some(mut own) = model.get(key, version) {
        ty.edit(&mut own, rng);
        own
    } else {
        return;
    };
    let mut tx = store.begin().await.unwrap();
    let outcome = with_version_type!(version, Row => {
        if is_fresh {
            tx.delete::<Row>(key).await.unwrap();
        }
        tx.put::<Row>(&Version(own.clone())).await
    });
    tx.commit().await.unwrap();
    let expected = is_fresh || model.replace(key, version, &own);
    assert_eq!(outcome.is_ok(), expected, "seed {seed}: {outcome:?}");
    model.ignore_schema_mismatch(outcome);
    check_reads(model, stores, key, seed).await;
}

async fn check_reads(model: &mut Model, stores: &[Store], key: u8, seed: u64) {
    for (version, store) in stores.iter().enumerate() {
        let tx = store.begin().await.unwrap();
        let found =
            with_version_type!(version, Row => tx.get::<Row>(key).await.map(|row| row.unwrap().0));
        assert_eq!(
            model.ignore_schema_mismatch(found),
            model.get(key, version),
            "seed {seed}, v{version}"
        );
    }
}

#[tokio::test]
async fn older_and_newer_clients_agree_with_a_model() {
    let (mut rejection_count, mut carried) = (0, 0);
    for seed in 0..40 {
        let (db, rng) = (crate::database().await, &mut Rng::with_seed(seed));
        let (mut model, mut stores) = (Model::default(), Vec::new());
        for version in 0..VERSION_COUNT {
            model.evolve(rng);
            stores.push(with_version_type!(version, Row => open::<Row>(&db).await));
            let restarted = rng.usize(..=version);
            stores[restarted] = with_version_type!(restarted, Row => open::<Row>(&db).await);
            for key in Vec::from_iter(model.rows.keys().copied()) {
                check_reads(&mut model, &stores, key, seed).await;
            }
            for _ in 0..10 {
                run_random_write(&mut model, &stores, rng, seed).await;
            }
        }
        assert_verifies(rng.choice(&stores).unwrap()).await;
        (rejection_count, carried) =
            (rejection_count + model.rejection_count, carried + model.carried);
    }
    assert!(
        rejection_count > 50 && carried > 30,
        "{rejection_count} rejection_count, {carried} carried"
    );
}
