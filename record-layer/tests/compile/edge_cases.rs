//! Declarations that a careless macro would break on, or warn about.

#![deny(warnings, missing_docs, unused_qualifications, unused_results, clippy::pedantic)]

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;

use record_layer::field::{BytesKey, IntegerKey, KeyField, Summable, TextKey};
use record_layer::prelude::*;

#[derive(Field)]
enum Never {}

#[derive(Field)]
struct Unit;

#[derive(Field)]
struct Id<T>(u64, PhantomData<T>);

#[derive(Field)]
struct Wrapper<T>(T);

#[derive(Field)]
struct Grid<T = u8, const N: usize = 3>
where
    T: Copy,
{
    cells: [[T; N]; N],
}

#[derive(Field)]
struct Projected<I: Iterator>(I::Item, Vec<<I as Iterator>::Item>);

#[derive(Field)]
enum Tree<K: Ord, V> {
    Leaf(V),
    Branch { children: Forest<K, V>, shortcut: Option<Box<Self>> },
}

#[derive(Field)]
struct Forest<K: Ord, V>(BTreeMap<K, Tree<K, V>>);

#[derive(Field)]
struct Chain(Option<Box<Chain>>);

#[derive(Field)]
struct Foreign<T> {
    #[field(self_describing)]
    required: T,
    #[field(self_describing, default)]
    optional: Option<T>,
}

#[derive(Field)]
#[repr(u8)]
enum Numbered {
    Ten = 10,
    Two = 2,
}

#[derive(Field)]
struct Hidden {
    code: Wrapper<String>,
}

#[derive(Field)]
struct HiddenId(u32);

/// Private types in the key, in a column and on a path.
#[record(index(hidden.code), sum(count))]
pub struct Public {
    #[key]
    id: HiddenId,
    hidden: Hidden,
    #[index]
    count: HiddenId,
}

/// Fields named like keywords, options and the macros' own variables.
#[record(index(name, rank, desc), index(desc(desc), text, rank = true), count(by(by, when)))]
#[record(sum(sum, by(r#type)), max(count), index(each, covering(covering, input)))]
struct Words {
    #[key]
    key: u8,
    #[index(name = r#match)]
    r#type: u8,
    name: String,
    rank: u8,
    desc: u8,
    text: u8,
    by: u8,
    when: u8,
    sum: u8,
    count: u8,
    each: u8,
    covering: u8,
    input: u8,
    out: u8,
    shapes: u8,
}

#[record]
struct Configured {
    #[cfg_attr(true, key)]
    id: u8,
    #[cfg(false)]
    #[index]
    absent: DoesNotExist,
}

#[derive(Field)]
struct Point<T> {
    position: (T, (T, T)),
    label: Option<String>,
}

#[record(
    index(here.position.1.0, maybe.label, maybe.position.0),
    index(shared.0.label, when(maybe.label = None, here.position.0 = -1)),
    index(wrapped.label, name = "by_label")
)]
struct Paths {
    #[key]
    id: u8,
    here: Point<i32>,
    maybe: Option<Box<Point<u8>>>,
    shared: (Arc<Point<u8>>,),
    wrapped: Wrapper<Point<u8>>,
    #[references(Self, each)]
    links: Vec<u8>,
    children: Vec<Self>,
}

macro_rules! declare {
    ($name:ident, $field:ident: $type:ty, $column:expr, $value:expr) => {
        #[record(count(by($column), when(id = $value)))]
        struct $name {
            #[key]
            id: u8,
            #[index]
            #[field(default = $value)]
            $field: $type,
        }
    };
}
declare!(FromMacro, size: u16, size, 1 + 1);

#[expect(dead_code, reason = "these shadow the prelude")]
mod shadowed {
    struct Ok;
    struct Result;
    struct Option;
    struct Vec;
    struct String;
    struct Default;
    struct From;
    mod core {}
    mod std {}

    #[record_layer::record(count)]
    pub struct Shadowed {
        #[key]
        #[references(Self)]
        id: u8,
        #[field(default)]
        number: u8,
        #[field(default = "text")]
        text: ::std::string::String,
    }
}

#[record]
struct Everything {
    #[key]
    id: Numbered,
    never: Option<Never>,
    unit: Unit,
    typed: Id<std::fs::File>,
    grid: Grid,
    projected: Projected<std::ops::Range<u8>>,
    tree: Tree<u8, String>,
    chain: Chain,
    foreign: Foreign<std::net::IpAddr>,
}

#[tokio::test]
async fn the_store_accepts_them() -> record_layer::Result<()> {
    let db = Database::memory();
    let types = db.store("awkward").with::<Public>().with::<Words>().with::<Configured>();
    let types = types.with::<Paths>().with::<FromMacro>().with::<shadowed::Shadowed>();
    types.with::<Everything>().open().await.map(drop)
}

// A newtype has the key traits of what it holds.
const _: () = {
    const fn holds<A: IntegerKey + Summable<Total = A>, B: TextKey, C: BytesKey, D: KeyField>() {}
    holds::<Wrapper<HiddenId>, Wrapper<String>, Wrapper<[u8; 4]>, Wrapper<Numbered>>();
};

// A path through an `Option` is an optional column.
type Columns = (i32, (Option<String>, (Option<u8>, ())));
const _: fn() -> Query<'static, Paths, Columns> =
    Paths::by_here_position_1_0_maybe_label_maybe_position_0;
const _: fn(<Public as Record>::Key) -> HiddenId = |key| key;

/// Fields named like the methods of a path.
#[derive(Field)]
struct Limits {
    min: u8,
    max: u8,
    sum: u8,
    desc: String,
    range: (u8, u8),
    matches: u8,
    r#ref: u8,
}

#[record]
struct Gauge {
    #[key]
    id: u8,
    limits: Limits,
    previous: Option<Limits>,
    #[references(Public)]
    owner: HiddenId,
}

/// Each accessor compiles, and reads the field of its name.
#[tokio::test]
async fn accessors_reach_every_field() -> record_layer::Result<()> {
    let db = Database::memory();
    let types = db.store("awkward").with::<Public>().with::<Words>().with::<Paths>();
    let tx = types.with::<Gauge>().with::<Everything>().open().await?.begin().await?;
    let hidden = Hidden { code: Wrapper("a".into()) };
    tx.put(&Public { id: HiddenId(1), hidden, count: HiddenId(2) }).await?;
    let limits =
        Limits { min: 1, max: 2, sum: 3, desc: "d".into(), range: (4, 5), matches: 6, r#ref: 7 };
    tx.put(&Gauge { id: 1, limits, previous: None, owner: HiddenId(1) }).await?;

    let (g, p) = (Gauge::fields(), Public::fields());
    let l = g.limits();
    let fields = (l.min(), l.max(), l.sum(), l.desc(), l.range()._1(), l.matches(), l.r#ref());
    let query = Gauge::find()
        .filter(
            g.owner().matches(p.hidden().code().starts_with("a").and(p.count().eq(HiddenId(2)))),
        )
        .filter(l.range()._0().range(4..5).and(g.previous().min().is_none()))
        .order_by(l.desc().desc());
    assert_eq!(tx.fetch(query.select(fields)).await?, [(1, 2, 3, "d".into(), 5, 6, 7)]);
    assert_eq!(tx.aggregate(Gauge::find(), (l.min().min(), l.sum().sum())).await?, (Some(1), 3));

    let (words, paths, everything) = (Words::fields(), Paths::fields(), Everything::fields());
    assert_eq!(
        tx.count(Words::find().filter(words.r#type().eq(1).or(words.desc().lt(2)))).await?,
        0
    );
    let generic = paths.here().position()._1()._0().eq(-1).and(paths.wrapped().label().is_some());
    assert_eq!(
        tx.count(Paths::find().filter(generic).order_by(paths.maybe().label().asc())).await?,
        0
    );
    assert_eq!(
        tx.count(
            Everything::find().filter(everything.tree().is_leaf().or(everything.id().is_ten()))
        )
        .await?,
        0
    );
    Ok(())
}

/// Every kind of future can be spawned, with queries, iterators and closures that borrow.
#[tokio::test]
async fn futures_can_be_spawned() -> record_layer::Result<()> {
    let store = Database::memory().store("awkward").with::<Public>().with::<Gauge>().open().await?;
    let task = tokio::spawn(async move {
        let (g, p, ids, code) = (Gauge::fields(), Public::fields(), vec![1, 2], String::from("a"));
        let create = |id: &u32| Public {
            id: HiddenId(*id),
            hidden: Hidden { code: Wrapper(code.clone()) },
            count: HiddenId(0),
        };
        store
            .write(async |tx| {
                tx.insert_many(ids.iter().map(&create)).await?;
                tx.put_many(ids.iter().map(|id| create(&(id + 1))).filter(|_| !code.is_empty()))
                    .await?;
                let key = create(&1).primary_key();
                let change = |record: &mut Public| {
                    record.hidden.code.0.push_str(&code);
                    record_layer::Result::<()>::Ok(())
                };
                _ = tx.try_update::<Public, _>(&key, change).await?;

                let query =
                    Public::find().filter(p.id().any_of(ids.iter().map(|id| HiddenId(*id))));
                _ = tx.fetch(query.clone().include_many(g.owner())).await?;
                _ = tx.first(Gauge::find().include(g.owner())).await?;
                _ = tx.page(query.clone().select((p.id(), p.count())), 1, None).await?;
                _ = tx.stream(query.clone().filter_fn(|record| record.id.0 > 0)).try_next().await?;
                _ = tx.explain(query.clone()).await?;
                _ = tx
                    .aggregate(
                        query.clone().group_by(p.count()),
                        (Aggregate::count(), p.id().max()),
                    )
                    .await?;
                _ = tx.explain_aggregate(query.clone(), p.count().sum()).await?;
                _ = tx.claim(query.clone()).await?;
                let by_name = tx
                    .delete_all(Public::all().filter(|record| record.hidden.code.0 != code))
                    .await?;
                Ok((by_name, tx.delete_all(query).await?))
            })
            .await
    });
    assert_eq!(task.await.expect("the task does not panic")?, (1, 1));
    Ok(())
}
