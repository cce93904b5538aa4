//! Compares random conditions with a direct evaluation in three-valued logic.

use fastrand::Rng;
use record_layer::prelude::*;

use crate::support::Fixture;

#[record(index(a), index(b, c))]
#[derive(Clone)]
struct Point {
    #[key]
    id: u32,
    a: Option<i8>,
    b: Option<u8>,
    c: i8,
}

/// SQL text, and its value for each point. `None` is `NULL`.
type Evaluated<T> = (String, Vec<Option<T>>);

fn generate_literal(rng: &mut Rng, points: &[Point]) -> Evaluated<f64> {
    let numbers = [-1e40, -128.5, -128.0, -1.0, -0.5, -0.0, 0.5, 1.0, 127.0, 127.5, 255.0, 256.0];
    let value = rng.choice(numbers).filter(|_| rng.u8(..8) > 0);
    (value.map_or("NULL".into(), |number| format!("{number:?}")), vec![value; points.len()])
}

fn generate_column(rng: &mut Rng, points: &[Point]) -> Evaluated<f64> {
    let index = rng.usize(..3);
    let get_value = |point: &Point| {
        [point.a.map(f64::from), point.b.map(f64::from), Some(point.c.into())][index]
    };
    (["a", "b", "c"][index].into(), points.iter().map(get_value).collect())
}

fn compare(left: &Evaluated<f64>, operator: &str, right: &Evaluated<f64>) -> Evaluated<bool> {
    let values = left.1.iter().zip(&right.1).map(|(left, right)| {
        left.zip(*right).map(|(left, right)| match operator {
            "=" => left == right,
            "<>" => left != right,
            "<" => left < right,
            "<=" => left <= right,
            ">" => left > right,
            _ => left >= right,
        })
    });
    (format!("{} {operator} {}", left.0, right.0), values.collect())
}

fn combine(left: Evaluated<bool>, is_and: bool, right: Evaluated<bool>) -> Evaluated<bool> {
    let values = left.1.into_iter().zip(right.1).map(|(left, right)| {
        let is_decided = [left, right].contains(&Some(!is_and));
        if is_decided { Some(!is_and) } else { left.and(right) }
    });
    (format!("({}) {} ({})", left.0, if is_and { "AND" } else { "OR" }, right.0), values.collect())
}

fn generate_condition(rng: &mut Rng, points: &[Point], depth: u32) -> Evaluated<bool> {
    let column = generate_column(rng, points);
    let [first, second] = [(); 2].map(|()| generate_literal(rng, points));
    let operator = rng.choice(["=", "<>", "<", "<=", ">", ">="]).unwrap();
    let is_negated = rng.bool();
    let not = if is_negated { "NOT " } else { "" };
    let (text, values) = match rng.u8(..if depth == 0 { 6 } else { 14 }) {
        0 => return compare(&column, operator, &first),
        1 => return compare(&first, operator, &column),
        2 => return compare(&first, operator, &second),
        3 => (
            format!("{} {not}BETWEEN {} AND {}", column.0, first.0, second.0),
            combine(compare(&column, ">=", &first), true, compare(&column, "<=", &second)).1,
        ),
        4 => (
            format!("{} {not}IN ({}, {})", column.0, first.0, second.0),
            combine(compare(&column, "=", &first), false, compare(&column, "=", &second)).1,
        ),
        5 => (
            format!("{} IS {not}NULL", column.0),
            column.1.iter().map(|value| Some(value.is_none())).collect(),
        ),
        6 => {
            let ((text, values), truth) = (generate_condition(rng, points, depth - 1), rng.bool());
            let values = values.into_iter().map(|value| Some(value == Some(truth)));
            (format!("({text}) IS {not}{truth}"), values.collect())
        }
        _ => {
            let [left, right] = [(); 2].map(|()| generate_condition(rng, points, depth - 1));
            let (text, values) = combine(left, rng.bool(), right);
            (format!("{not}({text})"), values)
        }
    };
    (text, values.into_iter().map(|value| value.map(|value| value != is_negated)).collect())
}

#[tokio::test]
async fn random_conditions_have_three_valued_logic() {
    let (mut rng, fixture) = (Rng::with_seed(14), Fixture::new());
    let points = Vec::from_iter((0..40).map(|id| Point {
        id,
        a: rng.choice([None, Some(-128), Some(-1), Some(0), Some(1), Some(127)]).unwrap(),
        b: rng.choice([None, Some(0), Some(1), Some(127), Some(128), Some(255)]).unwrap(),
        c: rng.i8(-2..=2),
    }));
    let store = fixture.store("plane").await.with::<Point>().open().await.unwrap();
    store.load(points.clone()).await.unwrap();

    let conditions =
        Vec::from_iter((0..600).map(|index| generate_condition(&mut rng, &points, index % 4)));
    let statements = conditions
        .iter()
        .map(|(text, _)| format!("SELECT id FROM Point WHERE {text} ORDER BY id;\n"));
    let output =
        fixture.run_with_stdin("sql plane --format csv", String::from_iter(statements)).ok();
    let results = Vec::from_iter(output.split("id\n").skip(1));
    assert_eq!(results.len(), conditions.len());
    for ((text, values), result) in conditions.iter().zip(results) {
        let matches = points.iter().zip(values).filter(|(_, value)| **value == Some(true));
        let expected = String::from_iter(matches.map(|(point, _)| format!("{}\n", point.id)));
        assert_eq!(result, expected, "{text}");
    }
}
