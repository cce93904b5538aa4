use std::io::{BufRead, BufReader};
use std::process::Stdio;

use record_layer::Error;
use serde_json::json;

use crate::support::{Fixture, User, users};

#[tokio::test]
async fn queries_follow_their_index_and_bounds() {
    let shop = Fixture::shop(users()).await;
    for (line, ids) in [
        ("get shop User -1", &[-1][..]),
        ("query shop User", &[-1, 2, 3]),
        ("query shop User --after -1 --reverse", &[3, 2]),
        ("query shop User by_city_age Oslo", &[3, -1]),
        ("query shop User by_city_age Oslo --from 18", &[-1]),
        ("query shop User by_city_age Oslo --to 17", &[3]),
        ("query shop User by_city_age Oslo --before 17", &[]),
        ("query shop User by_city_age --prefix Tr", &[2]),
        ("query shop User by_note ", &[2]),
        ("search shop User search_note LIKES tea", &[-1]),
        ("search shop User search_note --any tea coffee --reverse", &[3, -1]),
        ("search shop User search_note --prefix eng", &[-1]),
    ] {
        assert_eq!(shop.run(line).column("id"), ids, "{line}");
    }
    assert_eq!(shop.run("query shop User by_city_age Oslo --count").column("count"), [2]);
    assert_eq!(
        shop.run("query shop User sum_credit_by_city --format csv").ok(),
        "city,total\nOslo,10.5\nTromsø,-0.25\n"
    );
    assert_eq!(shop.run("query shop User count_by_city Rome").column("total"), [0]);
    assert_eq!(shop.run("query shop User max_born").column("total"), ["2009-03-04"]);
}

#[tokio::test]
async fn a_cursor_resumes_after_the_limit() {
    let shop = Fixture::shop(users()).await;
    let first = shop.run("query shop User --limit 2");
    let cursor = first.err.trim().strip_prefix("more: ").unwrap().to_owned();
    assert_eq!(first.column("id"), [-1, 2]);
    let rest = shop.run(&format!("query shop User --limit 2 {cursor}"));
    assert_eq!(rest.err, "");
    assert_eq!(rest.column("id"), [3]);
    shop.run(&format!("query shop User by_email {cursor}")).assert_failure(4, "cursor");
}

#[tokio::test]
async fn listings_describe_the_store() {
    let shop = Fixture::shop(users()).await;
    let job = shop.open_shop().await.job("bonus").workers(1);
    let refuse = async |_: &_, user: User| {
        if user.id == 3 { Err(Error::custom("too young")) } else { Ok(()) }
    };
    job.for_each(User::all(), refuse).await.unwrap_err();

    assert_eq!(shop.run("stores").column("store"), ["shop"]);
    assert_eq!(
        shop.run("schema shop Order --format csv").ok(),
        "type,part,name,definition,state\nOrder,key,,id,version 1\nOrder,field,id,u32,\n\
         Order,field,user,i64,\nOrder,index,by_user,\"references(User, by(user)) cascade\",ready\n"
    );
    let stats = shop.run("stats --format csv").ok();
    for row in ["shop,User,,3,", "shop,User,count_by_city,2,", "shop,Order,,0,0"] {
        assert!(stats.contains(row), "{stats}");
    }
    assert_eq!(shop.run("jobs").column("state"), ["failed"]);
    assert!(shop.run("jobs shop").ok().contains("too young"));
    assert!(shop.run("completions bash").ok().contains("drop-index"));
}

#[tokio::test]
async fn a_wrong_name_lists_the_right_ones_and_creates_nothing() {
    let shop = Fixture::shop(users()).await;
    shop.run("schema shoq").assert_failure(3, "there are: shop");
    shop.run("put shoq User {}").assert_failure(3, "there are: shop");
    shop.run("export shop user").assert_failure(3, "User, Order");
    shop.run("query shop User by_mail").assert_failure(3, "by_email");
    shop.run("get shop User 9").assert_failure(3, "there is no User 9");
    shop.run("get shop User 1 2").assert_failure(2, "(id)");
    shop.run("get shop User one").assert_failure(4, "column `id`");
    assert_eq!(shop.run("stores").column("store"), ["shop"]);
    for command in ["stores", "compact", "put shop User {}", "copy --to-db new", "backup new"] {
        shop.run(&format!("{command} --db typo")).assert_failure(3, "typo");
        assert!(!shop.path("typo").exists() && !shop.path("new").exists());
    }
}

#[tokio::test]
async fn a_locked_database_allows_reads_and_rejects_writes() {
    let shop = Fixture::new();
    let store = shop.open_shop().await;
    store.load(users()).await.unwrap();
    assert_eq!(shop.run("export shop User").column("id"), [-1, 2, 3]);
    shop.run("verify").ok();
    shop.run("backup saved").ok();
    shop.run("delete shop User 2 --yes").assert_failure(5, "a running program owns db");
    assert_eq!(shop.run("query shop User --db saved").column("id"), [-1, 2, 3]);
}

#[tokio::test]
async fn stored_text_reaches_a_terminal_escaped() {
    let text = "\x1b[2J\u{9b}31m\u{202e}\n";
    let shop = Fixture::shop(vec![User { city: text.into(), ..users().remove(1) }]).await;
    let lines = shop.run("query shop User --format table").ok();
    let [header, row] = lines.lines().collect::<Vec<_>>()[..] else { panic!("{lines}") };
    assert_eq!(header.find("city"), row.find(r"\u001b[2J\u009b31m\u202e\n"));
    assert!(shop.run("query shop User").ok().is_ascii());
    assert_eq!(shop.run("query shop User").column("city"), [json!(text)]);
}

#[tokio::test]
async fn a_closed_pipe_ends_an_export_quietly() {
    let user = |id| User { id, email: format!("{id:01000}"), ..users().remove(1) };
    let shop = Fixture::shop((0..500).map(user).collect()).await;
    for format in ["csv", "jsonl", "table"] {
        let mut command = shop.command(&format!("export shop User --format {format}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
    }
}
