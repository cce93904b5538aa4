//! Planned queries by field names and values.

use record_layer::dynamic::{self, Group, RecordType, Value};
use record_layer::prelude::*;

use crate::support::assert_fails;

#[derive(Field, Clone)]
struct Address {
    city: String,
    zip: Option<u32>,
}

#[derive(Field, Clone)]
enum Role {
    Guest,
    Member { level: u8 },
}

#[record]
#[derive(Clone)]
struct Author {
    #[key]
    id: u32,
    #[index]
    age: u8,
    address: Option<Address>,
    role: Role,
    tags: Vec<String>,
}

#[record(references(Author, by(each(reviewers))))]
struct Post {
    #[key]
    id: u32,
    #[references(Author)]
    author: u32,
    #[references(Author)]
    editor: Option<u32>,
    reviewers: Vec<u32>,
}

fn create_author(id: u32) -> Author {
    let city = ["Oslo", "Bergen", "Molde"][id as usize % 3].into();
    Author {
        id,
        age: (id * 7 % 10) as u8,
        address: (!id.is_multiple_of(5))
            .then(|| Address { city, zip: (!id.is_multiple_of(4)).then_some(id) }),
        role: if id < 9 { Role::Guest } else { Role::Member { level: 1 } },
        tags: (0..id % 3).map(|tag| tag.to_string()).collect(),
    }
}

const AUTHOR_COUNT: u32 = 30;

async fn open_types() -> (RecordType, RecordType) {
    let builder = crate::database().await.store("blog").with::<Author>().with::<Post>();
    let store = builder.open().await.unwrap();
    store.load((0..AUTHOR_COUNT).map(create_author)).await.unwrap();
    let posts = [(1, 1, None, vec![]), (2, 1, Some(2), vec![4, 3]), (3, 2, Some(1), vec![3])];
    let posts = posts.map(|(id, author, editor, reviewers)| Post { id, author, editor, reviewers });
    store.load(posts).await.unwrap();
    (store.record_type("Author").await.unwrap(), store.record_type("Post").await.unwrap())
}

/// Spawns the query, which checks that its future is `Send`.
async fn fetch(
    table: &RecordType,
    query: dynamic::Select,
) -> record_layer::Result<Vec<Value<'static>>> {
    let store = table.store().clone();
    tokio::spawn(async move { store.read(async |tx| query.fetch(tx).await).await }).await.unwrap()
}

/// The ids in a record, in a list of records, or in `None`.
fn list_ids(value: &Value<'_>) -> Vec<u32> {
    match (value, value.field("id")) {
        (Value::List(items), _) => items.iter().flat_map(list_ids).collect(),
        (_, Some(&Value::Integer(id))) => vec![id as u32],
        _ => Vec::new(),
    }
}

#[tokio::test]
async fn predicates_agree_with_filtering_a_vec() {
    let (authors, posts) = open_types().await;
    let [id, age, city, zip, role, tags] =
        ["id", "age", "address.city", "address.zip", "role", "tags"]
            .map(|path| authors.field(path).unwrap());
    let has_editor = posts.field("editor").unwrap().is_some();
    fn get_city(author: &Author) -> &str {
        author.address.as_ref().map_or("", |address| &address.city)
    }
    type AuthorTest = fn(&Author) -> bool;
    let cases: [(_, AuthorTest); _] = [
        (age.ge(3).and(age.lt(6)), |author| (3..6).contains(&author.age)),
        (age.gt(7).or(id.le(1)), |author| author.age > 7 || author.id <= 1),
        (age.any_of([1, 4]), |author| [1, 4].contains(&author.age)),
        (city.ne("Oslo"), |author| get_city(author) != "Oslo"),
        (city.eq(Value::None), |author| author.address.is_none()),
        (city.starts_with("M").or(city.ends_with("n")), |author| get_city(author).len() > 4),
        (!city.contains("l"), |author| !get_city(author).contains('l')),
        (zip.is_none(), |author| author.id % 5 == 0 || author.id % 4 == 0),
        (role.is_variant("Member"), |author| matches!(author.role, Role::Member { level: 1 })),
        (tags.contains("1"), |author| author.tags.len() == 2),
        (dynamic::Predicate::any([]).or(id.eq(3)), |author| author.id == 3),
        (dynamic::Predicate::exists(&posts.relation("by_author").unwrap(), has_editor), |author| {
            [1, 2].contains(&author.id)
        }),
    ];
    for (index, (predicate, test)) in cases.into_iter().enumerate() {
        let query = authors.find().filter(predicate).order_by(id.asc());
        let expected = Vec::from_iter((0..AUTHOR_COUNT).filter(|&id| test(&create_author(id))));
        let count = authors.store().read(async |tx| query.count(tx).await).await.unwrap();
        let ids = list_ids(&Value::List(fetch(&authors, query).await.unwrap()));
        assert_eq!((count, ids), (expected.len() as u64, expected), "case {index}");
    }
}

#[tokio::test]
async fn a_projection_is_the_same_when_fetched_paged_and_scanned() {
    let (authors, _) = open_types().await;
    let [id, age, city, zip] =
        ["id", "age", "address.city", "address.zip"].map(|path| authors.field(path).unwrap());
    let query = authors.find().order_by(age.desc()).order_by(id.asc()).offset(2).limit(25);
    let query = query.select([id, city, zip]);
    let mut sorted = Vec::from_iter((0..AUTHOR_COUNT).map(create_author));
    sorted.sort_by_key(|author| std::cmp::Reverse(author.age));
    let expected = Vec::from_iter(sorted.into_iter().skip(2).take(25).map(|author| {
        let zip = author.address.as_ref().and_then(|address| address.zip);
        let city = author.address.map(|address| address.city);
        Value::from_fields([
            ("id", author.id.into()),
            ("address.city", city.into()),
            ("address.zip", zip.into()),
        ])
    }));
    assert_eq!(fetch(&authors, query.clone()).await.unwrap(), expected);

    let (mut scan, mut scanned) = (query.clone().scan().await.unwrap(), Vec::new());
    while let Some(chunk) = scan.next().await.unwrap() {
        scanned.extend(chunk.records().map(|row| row.unwrap().into_owned()));
    }
    assert_eq!(scanned, expected);

    let fields = Author::fields();
    let typed = Author::find().order_by(fields.age().desc()).order_by(fields.id().asc());
    let typed = typed.offset(2).limit(25).select((
        fields.id(),
        fields.address().city(),
        fields.address().zip(),
    ));
    let read_second_page = async |tx: &ReadTx| {
        query.page(tx, 10, tx.page(typed.clone(), 10, None).await?.next.as_ref()).await
    };
    assert_eq!(authors.store().read(read_second_page).await.unwrap().items, expected[10..20]);
}

#[tokio::test]
async fn related_records_are_tested_and_included() {
    let (authors, posts) = open_types().await;
    let [author, editor, reviewers] =
        ["by_author", "by_editor", "by_reviewers"].map(|name| posts.relation(name).unwrap());
    let (author_id, post_id) = (authors.field("id").unwrap(), posts.field("id").unwrap());
    let list_included = |rows: &[Value<'_>], name| {
        Vec::from_iter(rows.iter().map(|row| list_ids(row.field(name).unwrap())))
    };

    let query = posts.find().filter(author.matches(author_id.eq(1))).order_by(post_id.asc());
    let rows =
        fetch(&posts, query.include(&author).include(&editor).include(&reviewers)).await.unwrap();
    assert_eq!(list_included(&rows, "by_author"), [[1], [1]]);
    assert_eq!(list_included(&rows, "by_editor"), [vec![], vec![2]]);
    assert_eq!(list_included(&rows, "by_reviewers"), [vec![], vec![4, 3]]);

    let newest = posts.find().order_by(post_id.desc()).limit(1).select([post_id]).include(&editor);
    let query = authors.find().order_by(author_id.asc()).limit(4).select([author_id]);
    let rows = fetch(&authors, query.include_many(&reviewers).include_many_with(&author, newest))
        .await
        .unwrap();
    assert_eq!(list_included(&rows, "Post.by_reviewers"), [vec![], vec![], vec![], vec![2, 3]]);
    assert_eq!(list_included(&rows, "Post.by_author"), [vec![], vec![2], vec![3], vec![]]);
    let Some(Value::List(newest)) = rows[1].field("Post.by_author") else { panic!("{rows:?}") };
    assert_eq!(list_included(newest, "by_editor"), [[2]]);
}

#[tokio::test]
async fn aggregates_are_computed_for_each_group() {
    let (authors, _) = open_types().await;
    let [id, city, zip] =
        ["id", "address.city", "address.zip"].map(|path| authors.field(path).unwrap());
    let aggregates =
        [dynamic::Aggregate::count(), zip.count(), zip.sum(), zip.min(), id.max(), id.avg()];
    let query = authors.find().filter(id.any_of([0, 3, 5, 6, 12]));
    let grouped = query.clone().group_by([city]);
    let read = async |tx: &ReadTx| {
        let keys = grouped.aggregate(tx, &[]).await?;
        Ok((
            grouped.aggregate(tx, &aggregates).await?,
            keys,
            query.aggregate(tx, &[id.sum()]).await?,
        ))
    };
    let (groups, keys, total) = authors.store().read(read).await.unwrap();
    let expected = [
        (Value::None, [2.into(), 0.into(), 0.into(), Value::None, 5.into(), 2.5.into()]),
        ("Oslo".into(), [3.into(), 2.into(), 9.into(), 3.into(), 12.into(), 7.0.into()]),
    ];
    let expected = expected.map(|(key, values)| Group { key: vec![key], values: values.into() });
    assert_eq!(groups, expected);
    assert_eq!(keys, expected.map(|group| Group { values: Vec::new(), ..group }));
    assert_eq!(total, [Value::Integer(26)]);
}

#[tokio::test]
async fn misuse_is_invalid_input_that_names_the_field() {
    let (authors, posts) = open_types().await;
    let [age, address, role, tags] =
        ["age", "address", "role", "tags"].map(|path| authors.field(path).unwrap());
    let (editor, relation) = (posts.field("editor").unwrap(), posts.relation("by_author").unwrap());
    assert_fails(
        authors.field("address.town"),
        ErrorKind::InvalidInput,
        &["Author.address.town", "city, zip"],
    );
    assert_fails(authors.relation("by_age"), ErrorKind::InvalidInput, &["Author.by_age"]);

    let filter = |predicate| authors.find().filter(predicate);
    for (query, name) in [
        (filter(age.eq("old")), "Author.age"),
        (filter(age.lt(256)), "Author.age"),
        (filter(age.eq(Value::None)), "Author.age"),
        (filter(age.is_some()), "Author.age"),
        (filter(age.starts_with("1")), "Author.age"),
        (filter(address.eq(1)), "Author.address"),
        (filter(role.is_variant("Admin")), "Author.role"),
        (filter(tags.contains(1)), "Author.tags"),
        (filter(editor.eq(1)), "Post.editor"),
        (filter(age.eq(1).or(editor.eq(1))), "Post.editor"),
        (filter(dynamic::Predicate::all([age.eq(1), editor.eq(1)])), "Post.editor"),
        (filter(dynamic::Predicate::exists(&relation, age.eq(1))), "Author.age"),
        (filter(tags.contains("1")).require_index(), "Author"),
        (authors.find().order_by(role.asc()), "Author.role"),
        (authors.find().order_by(editor.asc()), "Post.editor"),
        (authors.find().select([editor.clone()]), "Post.editor"),
        (authors.find().include(&relation), "Post.by_author"),
        (authors.find().include_many_with(&relation, authors.find()), "Post.by_author"),
        (authors.find().include_many(&relation).select([age.clone()]), "select"),
    ] {
        assert_fails(fetch(&authors, query).await, ErrorKind::InvalidInput, &[name]);
    }
    for (group_field, aggregate, name) in [
        (&tags, age.sum(), "Author.tags"),
        (&age, role.max(), "Author.role"),
        (&age, tags.sum(), "Author.tags"),
        (&age, editor.sum(), "Post.editor"),
    ] {
        let (query, aggregates) = (authors.find().group_by([group_field.clone()]), [aggregate]);
        let outcome = authors.store().read(async |tx| query.aggregate(tx, &aggregates).await).await;
        assert_fails(outcome, ErrorKind::InvalidInput, &[name]);
    }
}
