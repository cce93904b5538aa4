//! The whole interface inside `tokio::spawn`, with closures that borrow.

use std::sync::atomic::{AtomicU64, Ordering};

use record_layer::Result;
use record_layer::prelude::*;

#[record(index(city, age), count(by(city)), sum(credit, by(city)), max(age))]
#[derive(Debug, Clone, PartialEq)]
struct User {
    #[key]
    id: u64,
    #[unique(covering(age))]
    email: String,
    city: String,
    #[index]
    age: u32,
    #[index]
    nickname: Option<String>,
    #[index(each)]
    tags: Vec<String>,
    #[index(rank)]
    credit: i64,
    address: Address,
}

#[derive(Field, Debug, Clone, PartialEq)]
struct Address {
    street: String,
    zip: Option<String>,
}

#[record]
#[derive(Debug, PartialEq)]
struct Event {
    #[key]
    id: Stamp,
    #[index(text)]
    text: String,
    #[references(User, cascade)]
    user: u64,
}

fn create_user(id: u64) -> User {
    User {
        id,
        email: format!("u{id}@example.com"),
        city: ["Oslo", "Rome"][id as usize % 2].into(),
        age: 10 + id as u32,
        nickname: None,
        tags: vec!["admin".into(), format!("t{}", id % 3)],
        credit: id as i64,
        address: Address { street: "Main".into(), zip: None },
    }
}

async fn use_all_methods(db: Database) -> Result<()> {
    let store = db.store("shop").with::<User>().with::<Event>().open().await?;
    let (seven, city, ids) = (create_user(7), String::from("Oslo"), (0..40).collect::<Vec<u64>>());
    store
        .write(async |tx| {
            tx.insert(&seven).await?;
            assert!(tx.update::<User>(7, |user| user.age += 1).await?);
            assert!(tx.delete::<User>(7).await?);
            tx.put(&seven).await
        })
        .await?;
    assert_eq!(store.load(ids.iter().map(|&id| create_user(id))).await?, 40);
    assert_eq!(store.load([&seven]).await?, 1);

    let adults: Vec<User> = store
        .read(async |tx| {
            assert_eq!(tx.get::<User>(7).await?.as_ref(), Some(&seven));
            assert_eq!(
                tx.get_many::<User>(ids.iter().map(|id| id + 39)).await?[..2],
                [Some(create_user(39)), None]
            );
            assert_eq!(tx.first(User::by_email().eq(&seven.email)).await?, Some(create_user(7)));
            assert_eq!(tx.first(User::covered_by_email().eq("u7@example.com")).await?, Some((17,)));
            assert_eq!(tx.count(User::by_tags().eq("admin").and(User::by_age().eq(30))).await?, 1);
            assert_eq!(tx.count(User::by_nickname().is_none()).await?, 40);
            assert_eq!(tx.count(User::by_city_age().range(&city..)).await?, 40);
            assert_eq!(tx.count(User::all().range(..).filter(|user| user.city == city)).await?, 20);
            assert_eq!(tx.total(User::sum_credit_by_city().eq("Oslo")).await?, 380);
            assert_eq!(tx.total(User::max_age()).await?, Some(49));
            assert_eq!(
                tx.groups(User::count_by_city()).await?,
                [(city.clone(), 20), ("Rome".into(), 20)]
            );
            assert_eq!(tx.rank(User::rank_by_credit().reverse(), 37).await?, Some(2));
            assert_eq!(tx.at_rank(User::rank_by_credit(), 5).await?, Some(create_user(5)));
            assert_eq!(
                tx.first(User::all().sort_by_key(|user| user.email.clone()).reverse()).await?,
                Some(create_user(9))
            );
            assert_eq!(
                tx.stream(User::by_age().range(..30)).try_collect::<Vec<_>>().await?.len(),
                20
            );
            tx.fetch(User::by_city_age().eq(&city).range(18..).reverse().limit(10)).await
        })
        .await?;
    assert_eq!(adults, (10..20).rev().map(|n| create_user(2 * n)).collect::<Vec<_>>());

    let (mut cursor, mut paged) = (None::<Cursor>, Vec::new());
    loop {
        let page = store.read(async |tx| tx.page(User::all(), 15, cursor.as_ref()).await).await?;
        paged.extend(page.items);
        let Some(next) = page.next else { break };
        cursor = Some(next.to_string().parse()?);
    }
    assert_eq!(paged, store.scan(User::all()).try_collect::<Vec<_>>().await?);

    let (bonus, reported) = (10, AtomicU64::new(0));
    let job = store
        .job("bonus")
        .on_progress(|progress| reported.store(progress.processed, Ordering::Relaxed));
    let running = job.for_each(User::by_credit(), async |tx, mut user| {
        user.credit += bonus;
        tx.put(&user).await
    });
    assert_eq!((running.await?.processed, reported.load(Ordering::Relaxed)), (40, 40));
    assert!(store.job("bonus").forget().await?);

    let changed = store.watch::<Event>().await?;
    let event = Event { id: Stamp::default(), text: "Hello, wide world".into(), user: 7 };
    let id = store.write(async |tx| tx.append(&event).await).await?.await?;
    changed.await?;
    let found = store
        .read(async |tx| tx.fetch(Event::search_text().all_words("WORLD hello")).await)
        .await?;
    assert_eq!(found, [Event { id, ..event }]);
    let claimed = store
        .write(async |tx| tx.claim(User::all().filter(|user| user.city != city)).await)
        .await?;
    assert_eq!(claimed.map(|user| user.id), Some(1));
    assert_eq!(store.write(async |tx| tx.next_key::<User>().await).await?, 40);

    let mut manual = store.begin().await?;
    manual.on(&store).await?.delete::<User>(7).await?;
    manual.commit().await?;
    assert_eq!(store.delete_all(User::by_city_age().eq(&city)).await?, 20);
    let verified = store.repair().await?;
    assert_eq!((verified.records, verified.problems), (19, vec![]));
    store.drop_index("User", "by_age").await?;
    store.restore_index("User", "by_age").await?;
    assert_eq!(store.jobs().await?, []);
    assert!(db.drop_store("shop").await?);
    assert_eq!(db.stores().await?, [""; 0]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn works_in_a_spawned_task() {
    tokio::spawn(use_all_methods(crate::database().await)).await.unwrap().unwrap();
}

#[tokio::test]
async fn works_on_one_thread() {
    use_all_methods(crate::database().await).await.unwrap();
}

#[tokio::test]
async fn a_stamp_is_neither_chosen_by_default_nor_known_before_the_commit() {
    async fn find<T: Record>(tx: &ReadTx, key: T::Key) -> Result<Option<T>> {
        tx.get::<T>(key).await
    }
    let store =
        crate::database().await.store("s").with::<User>().with::<Event>().open().await.unwrap();
    store.load([create_user(7)]).await.unwrap();
    let event = Event { id: Stamp::default(), text: String::new(), user: 7 };
    let put = store.write(async |tx| tx.put(&event).await).await;
    assert_eq!(put.unwrap_err().kind(), ErrorKind::InvalidInput);
    let too_early = store.write(async |tx| tx.append(&event).await?.await).await;
    assert_eq!(too_early.unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(store.read(async |tx| find::<Event>(tx, event.id).await).await.unwrap(), None);
}
