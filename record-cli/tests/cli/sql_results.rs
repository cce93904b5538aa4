//! What `records sql` returns for the statements that it supports.

use std::num::NonZero;

use jiff::civil::{Date, date};
use jiff::{SignedDuration, Timestamp};
use record_layer::prelude::*;
use rust_decimal::Decimal;

use crate::support::{Fixture, users};

#[derive(Field, Clone)]
enum Status {
    Open,
    Closed,
}

#[derive(Field, Clone)]
enum Payment {
    Cash,
    Card { last_digits: u16 },
}

#[derive(Field, Clone)]
struct Address {
    city: String,
    zip: Option<u32>,
}

#[record(count(by(status)))]
struct Sale {
    #[key]
    id: u8,
    #[index]
    status: Status,
    payment: Payment,
    address: Option<Address>,
    price: Option<Decimal>,
    quantity: NonZero<u64>,
    weight: f32,
    is_gift: Option<bool>,
    sold_at: Timestamp,
    due: Date,
    delay: SignedDuration,
    digest: Vec<u8>,
    serial: u128,
    pair: (i8, String),
}

async fn create_sales() -> Fixture {
    let address = |city: &str, zip| Some(Address { city: city.into(), zip });
    let card = Payment::Card { last_digits: 42 };
    let rows = [
        (1, Status::Open, Payment::Cash, address("Oslo", Some(150)), Some("1.50"), Some(true)),
        (2, Status::Closed, card.clone(), address("50%_off", None), Some("-1.5"), Some(false)),
        (3, Status::Open, card, None, None, None),
        (4, Status::Open, Payment::Cash, address("Oslo", Some(160)), Some("10.25"), None),
    ];
    let sales = rows.map(|(id, status, payment, address, price, is_gift)| Sale {
        id,
        status,
        payment,
        address,
        price: price.map(|price| price.parse().unwrap()),
        quantity: NonZero::new(id.into()).unwrap(),
        weight: f32::from(id) / 10.0,
        is_gift,
        sold_at: format!("2027-01-0{id}T00:30:00Z").parse().unwrap(),
        due: date(2027, 2, id as i8),
        delay: SignedDuration::from_hours(id.into()),
        digest: vec![0, id],
        serial: u128::MAX - u128::from(id),
        pair: (-(id as i8), "x".repeat(usize::from(id) - 1)),
    });
    let fixture = Fixture::new();
    fixture.store("shop").await.with::<Sale>().open().await.unwrap().load(sales).await.unwrap();
    fixture
}

/// Asserts each statement's CSV, in which a space stands for a line break.
#[track_caller]
fn assert_results(fixture: &Fixture, cases: &[(&str, &str)]) {
    for (statement, expected) in cases {
        let csv = fixture.run_with_stdin("sql shop --format csv", statement).ok();
        assert_eq!(csv.trim_end().replace('\n', " "), *expected, "{statement}");
    }
}

#[tokio::test]
async fn literals_are_converted_to_the_type_of_the_field() {
    let fixture = create_sales().await;
    let cases = [
        ("status = 'open'", "1 3 4"),
        ("status NOT IN ('Open')", "2"),
        ("payment = 'Card'", "2 3"),
        ("payment <> 'Card'", "1 4"),
        ("address IS NULL", "3"),
        ("address.zip IS NULL", "2 3"),
        ("NOT Sale.Address.ZIP > 155", "1"),
        ("price = 1.5", "1"),
        ("price BETWEEN -1.500 AND '1025e-2'", "1 2 4"),
        ("quantity > 0", "1 2 3 4"),
        ("quantity IN (-1, 2.0, 2.5, '3', 1e30)", "2 3"),
        ("weight = 0.1", "1"),
        ("is_gift", "1"),
        ("NOT is_gift", "2"),
        ("is_gift IS NOT TRUE", "2 3 4"),
        ("is_gift = 0 OR is_gift = TRUE", "1 2"),
        ("sold_at >= '2027-01-03'", "3 4"),
        ("sold_at < TIMESTAMP '2027-01-02 01:00:00+01:00'", "1"),
        ("due BETWEEN DATE '2027-02-02' AND '2027-02-03'", "2 3"),
        ("delay > INTERVAL '2 hours'", "3 4"),
        ("digest IN (X'0001', '0002')", "1 2"),
        ("serial > 340282366920938463463374607431768211452.5", "1 2"),
        ("serial < 1e400 AND serial > -1e400", "1 2 3 4"),
        ("pair.\"0\" <= -2.5", "3 4"),
        ("address.city LIKE 'Os%'", "1 4"),
        ("address.city NOT LIKE '%slo'", "2"),
        ("address.city LIKE '%%s%'", "1 4"),
        ("address.city LIKE 'oslo'", ""),
        ("address.city LIKE '%'", "1 2 4"),
        ("address.city LIKE '%!%!_%' ESCAPE '!'", "2"),
        (r"address.city LIKE '%\_off' ESCAPE '\'", "2"),
        ("1 = 1.0 AND 'a' < 'b' AND -2 < -1 AND 0 < 0.01 AND 1", "1 2 3 4"),
        ("3 BETWEEN id AND quantity", "3"),
    ];
    for (condition, ids) in cases {
        let statement = format!("SELECT id FROM Sale WHERE {condition} ORDER BY id");
        assert_results(&fixture, &[(&statement, format!("id {ids}").trim_end())]);
    }
    let statement = "SELECT id FROM Sale WHERE sold_at = '2027-01-02 01:30'";
    let output = fixture.run_with_stdin("sql shop --time-zone +01:00", statement);
    assert_eq!(output.column("id"), [2]);
}

#[tokio::test]
async fn columns_are_selected_ordered_and_limited() {
    let cases = [
        (
            "select ID, s.address.CITY as Town from sale s order by town desc, 1",
            "id,Town 1,Oslo 4,Oslo 2,50%_off 3,",
        ),
        ("SELECT id AS price FROM Sale ORDER BY price DESC LIMIT 2", "price 4 3"),
        ("SELECT id AS price FROM Sale ORDER BY Sale.price", "price 3 2 1 4"),
        ("SELECT id, id, price FROM Sale ORDER BY id LIMIT 1", "id,id_2,price 1,1,1.50"),
        ("SELECT id FROM Sale ORDER BY id NULLS LAST LIMIT 1e30 OFFSET 3", "id 4"),
        ("SELECT id FROM Sale ORDER BY id LIMIT 1, 2", "id 2 3"),
        ("SELECT id FROM Sale ORDER BY id OFFSET 1 ROW FETCH FIRST 1 ROWS ONLY", "id 2"),
        ("SELECT id FROM Sale LIMIT 0", "id"),
    ];
    assert_results(&create_sales().await, &cases);
}

#[tokio::test]
async fn aggregates_and_groups_follow_sql() {
    let cases = [
        (
            "SELECT COUNT(*), count(1) n, COUNT(price), SUM(price), MIN(due), MAX(serial) m, AVG(id) FROM Sale",
            "count(*),n,count(price),sum(price),min(due),m,avg(id) \
             4,4,3,10.25,2027-02-01,340282366920938463463374607431768211454,2.5",
        ),
        (
            "SELECT COUNT(*) n, SUM(id) s, AVG(id) a, MAX(id) m FROM Sale WHERE id > 9",
            "n,s,a,m 0,,,",
        ),
        ("SELECT SUM(price) s FROM Sale WHERE id < 3", "s 0.00"),
        (
            "SELECT status, COUNT(*) n FROM Sale GROUP BY status ORDER BY n",
            "status,n Closed,1 Open,3",
        ),
        ("SELECT status FROM Sale GROUP BY 1 ORDER BY COUNT(*) DESC LIMIT 1", "status Open"),
        (
            "SELECT address.city c, SUM(price) s FROM Sale GROUP BY c ORDER BY SUM(price) DESC",
            "c,s Oslo,11.75 50%_off,-1.5 ,",
        ),
        (
            "SELECT is_gift, MAX(weight) w FROM Sale GROUP BY is_gift ORDER BY 1 NULLS LAST LIMIT 5 OFFSET 1",
            "is_gift,w true,0.1 ,0.4",
        ),
        (
            "SELECT DISTINCT status, is_gift FROM Sale ORDER BY status, 2",
            "status,is_gift Closed,false Open, Open,true",
        ),
        ("SELECT status FROM Sale WHERE id > 9 GROUP BY status", "status"),
    ];
    assert_results(&create_sales().await, &cases);
}

#[tokio::test]
async fn a_wildcard_prints_what_an_export_does() {
    let mut users = users();
    (users[0].city, users[1].city) = ("=1+1\u{1b}[2J".into(), String::new());
    let fixture = Fixture::shop(users).await;
    for format in ["jsonl", "csv", "table"] {
        let export = fixture.run(&format!("export shop User --format {format}")).ok();
        let command = format!("sql shop --format {format}");
        assert_eq!(
            fixture.run_with_stdin(&command, "SELECT u.* FROM user u ORDER BY id").ok(),
            export
        );
    }
    assert_results(&fixture, &[("SELECT user FROM Order WHERE user = 1 ORDER BY user", "user")]);
}

#[tokio::test]
async fn explain_names_the_index() {
    let fixture = Fixture::shop(users()).await;
    for (statement, index) in [
        ("EXPLAIN SELECT * FROM User WHERE email = 'ada@example.com'", "by_email"),
        (
            "EXPLAIN QUERY PLAN SELECT city, COUNT(*) FROM User GROUP BY 1 ORDER BY 2",
            "count_by_city",
        ),
    ] {
        let plan = fixture.run_with_stdin("sql shop", statement).ok();
        assert!(plan.starts_with("{\"plan\":") && plan.contains(index), "{plan}");
    }
}
