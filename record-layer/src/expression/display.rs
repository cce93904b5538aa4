//! Predicates as text, for plans and error messages.

use super::bound_predicate::{BoundPredicate, BoundTest};
use super::interval_set::IntervalSet;
use super::key::Column;
use crate::codec::key::{describe_elements, is_element};
use crate::codec::key_bounds::{NONE_ELEMENT, VALUES_BEGIN, VALUES_END};

/// The most values of one set that are listed.
const MAX_LISTED_VALUES: usize = 5;

/// `predicate` as text. `describe_relation` gives that of a relation test.
pub(crate) fn describe_predicate(
    predicate: &BoundPredicate,
    columns: &[Column],
    describe_relation: &dyn Fn(usize) -> String,
) -> String {
    let quote = |bytes: &[u8]| format!("{:?}", String::from_utf8_lossy(bytes));
    match predicate {
        BoundPredicate::In { slot, values } => {
            describe_values(&columns[*slot], &columns[*slot].name, values)
        }
        BoundPredicate::Test { test, is_negated } => {
            let text = match test {
                BoundTest::HasElement { slot, values } => describe_values(
                    &columns[*slot],
                    &format!("any({})", columns[*slot].name),
                    values,
                ),
                BoundTest::EndsWith { slot, suffix } => {
                    format!("{} ends with {}", columns[*slot].name, quote(suffix))
                }
                BoundTest::HasSubstring { slot, substring } => {
                    format!("{} contains {}", columns[*slot].name, quote(substring))
                }
                BoundTest::Relation(relation) => describe_relation(*relation),
            };
            if *is_negated { format!("not {text}") } else { text }
        }
        BoundPredicate::And(operands) | BoundPredicate::Or(operands) => {
            let is_and = matches!(predicate, BoundPredicate::And(_));
            let operands = operands
                .iter()
                .map(|operand| describe_predicate(operand, columns, describe_relation));
            match operands.collect::<Vec<_>>() {
                operands if operands.is_empty() => is_and.to_string(),
                operands => format!("({})", operands.join(if is_and { " and " } else { " or " })),
            }
        }
    }
}

fn describe_values(column: &Column, name: &str, values: &IntervalSet) -> String {
    let show = |element: &[u8]| describe_elements([&column.codec], element);
    let complement = values.clone().complement();
    let complement = if column.codec.optional { complement } else { complement.remove_none() };
    for (set, operators) in [(values, ["=", "in"]), (&complement, ["!=", "not in"])] {
        match set.get_points().map(|points| list_some(points.map(show))) {
            Some(points) if points.len() == 1 => {
                return format!("{name} {} {}", operators[0], points[0]);
            }
            Some(points) => return format!("{name} {} ({})", operators[1], points.join(", ")),
            None => {}
        }
    }
    let describe_interval = |(begin, end): (&[u8], &[u8])| {
        // A boundary is before an element, after one, or else where a prefix starts.
        let describe_boundary =
            |boundary: &[u8], operators: [&str; 2]| match boundary.strip_suffix(&[0xFF]) {
                _ if is_element(boundary) => format!("{name} {} {}", operators[0], show(boundary)),
                Some(element) if is_element(element) => {
                    format!("{name} {} {}", operators[1], show(element))
                }
                _ => format!("{name} {} {}", operators[0], show(&[boundary, &[0]].concat())),
            };
        let bounds = [
            (begin > VALUES_BEGIN).then(|| describe_boundary(begin, [">=", ">"])),
            (end != VALUES_END).then(|| describe_boundary(end, ["<", "<="])),
        ];
        let bounds = Vec::from_iter(bounds.into_iter().flatten()).join(" and ");
        match begin {
            NONE_ELEMENT if end == VALUES_BEGIN => format!("{name} = None"),
            NONE_ELEMENT => format!("({name} = None or {bounds})"),
            _ => bounds,
        }
    };
    match &list_some(values.iter().map(describe_interval))[..] {
        [only] => only.clone(),
        intervals => format!("({})", intervals.join(" or ")),
    }
}

/// The first of `items`, and the number of any others.
fn list_some(items: impl ExactSizeIterator<Item = String>) -> Vec<String> {
    let omitted_count = items.len().saturating_sub(MAX_LISTED_VALUES);
    let omitted = (omitted_count > 0).then(|| format!("{omitted_count} more"));
    items.take(MAX_LISTED_VALUES).chain(omitted).collect()
}
