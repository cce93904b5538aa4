//! A plan as text: one line for each operator, above its indented inputs.

use std::fmt;

use super::bound_query::BoundItem;
use super::index_ranges::IndexRanges;
use super::plan::{KeySet, Plan, PlanNode};
use super::row_reader::RowContent;

impl fmt::Display for Plan<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        for (depth, node) in self.root.iter().enumerate() {
            self.describe_node(node, depth, &mut lines);
        }
        let lines = lines.iter().map(|(depth, line)| format!("{:1$}{line}", "", 2 * depth));
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}

impl Plan<'_> {
    fn describe_node(&self, node: &PlanNode<'_>, depth: usize, lines: &mut Vec<(usize, String)>) {
        let direction = if self.is_scan_reversed() { ", reverse" } else { "" };
        let line = match node {
            PlanNode::Scan(ranges) => format!("{}{direction}", self.describe_scan(ranges)),
            PlanNode::DistinctScan { ranges, needs_records } => {
                let records = if *needs_records { ", with records" } else { "" };
                format!("{}{direction}, distinct{records}", self.describe_scan(ranges))
            }
            PlanNode::OrderedMerge { ranges, .. } => {
                lines.push((
                    depth,
                    format!("Merge {} ranges in order{direction}", ranges.get_range_count()),
                ));
                return lines.push((depth + 1, self.describe_scan(ranges)));
            }
            PlanNode::KeyMerge(keys) => {
                return self.describe_key_set(keys, depth, direction, lines);
            }
            PlanNode::Concatenate(parts) => {
                lines.push((depth, "Concatenate".into()));
                return lines
                    .extend(parts.iter().map(|part| (depth + 1, self.describe_scan(part))));
            }
            PlanNode::Fetch(input) if matches!(input.get_content(), RowContent::Record) => {
                "Read records".into()
            }
            PlanNode::Fetch(_) => format!("Fetch {}", self.table),
            PlanNode::Filter { conjuncts, .. } => {
                format!("Filter {}", self.describe_conjuncts(conjuncts))
            }
            PlanNode::SemiJoin { conjuncts, .. } => {
                format!("Semi-join {}", self.describe_conjuncts(conjuncts))
            }
            PlanNode::ClosureFilter { .. } => "Filter by closure".into(),
            PlanNode::Sort { columns, .. } if columns.is_empty() => "Sort by key".into(),
            PlanNode::Sort { columns, is_presorted, .. } => {
                let order = self.get_planned().query.describe_order(columns, self.is_reversed);
                format!("Sort {}by {order}", if *is_presorted { "ties " } else { "" })
            }
            PlanNode::Skip(_) => format!("Skip {}", self.get_planned().query.logical.get_offset()),
            PlanNode::ReadCovered(_) => "Read covered fields".into(),
            PlanNode::Project(_) => {
                let items = self.get_planned().query.items.iter().map(|item| match item {
                    BoundItem::Record => self.table.to_string(),
                    BoundItem::Field { column, .. } => column.name.clone(),
                    BoundItem::Targets(reference, _) => format!("include({})", reference.index),
                    BoundItem::Sources(relation) => {
                        format!("include_many({})", relation.reference.index)
                    }
                });
                format!("Project {}", items.collect::<Vec<_>>().join(", "))
            }
        };
        lines.push((depth, line));
    }

    fn describe_key_set(
        &self,
        keys: &KeySet<'_>,
        depth: usize,
        suffix: &str,
        lines: &mut Vec<(usize, String)>,
    ) {
        let (name, operands) = match keys {
            KeySet::Scan { ranges, .. } => {
                return lines.push((depth, self.describe_scan(ranges) + suffix));
            }
            KeySet::Union(operands) if operands.is_empty() => ("No rows", operands),
            KeySet::Union(operands) => ("Union", operands),
            KeySet::Intersection(operands) => ("Intersection", operands),
        };
        lines.push((depth, format!("{name}{suffix}")));
        operands.iter().for_each(|operand| self.describe_key_set(operand, depth + 1, "", lines));
    }

    fn describe_scan(&self, ranges: &IndexRanges<'_>) -> String {
        let verb = if ranges.are_points { "Look up" } else { "Scan" };
        let index = ranges.describe_index(self.table);
        match (&self.planned, &ranges.conjuncts[..]) {
            (Some(_), [_, ..]) => {
                format!("{verb} {index} [{}]", self.describe_conjuncts(&ranges.conjuncts))
            }
            _ => format!("{verb} {index}"),
        }
    }

    fn describe_conjuncts(&self, conjuncts: &[usize]) -> String {
        let planned = self.get_planned();
        let conjuncts = conjuncts
            .iter()
            .map(|&conjunct| planned.query.describe_predicate(&planned.conjuncts[conjunct]));
        conjuncts.collect::<Vec<_>>().join(" and ")
    }

    /// The direction in which storage is read, which below a sort is the sort's choice.
    fn is_scan_reversed(&self) -> bool {
        let sorted = self.root.iter().find_map(|node| match node {
            PlanNode::Sort { is_input_reversed, .. } => Some(*is_input_reversed),
            _ => None,
        });
        sorted.unwrap_or(self.is_reversed)
    }
}
