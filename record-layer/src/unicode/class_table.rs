//! The classes of all code points in one version of Unicode, for comparison with another's.

use super::char_class::CharClass;

const CODE_POINT_COUNT: u32 = char::MAX as u32 + 1;
const CLASS_BITS: u32 = 4;

/// Runs of code points that share a class, each as its exclusive end and the class's discriminant.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct ClassTable(Vec<(u32, u8)>);

impl ClassTable {
    /// The table of the linked Unicode library.
    pub fn compute() -> Self {
        let starts = CharClass::list_boundaries();
        let ends = starts.iter().skip(1).chain(&[CODE_POINT_COUNT]);
        starts.iter().zip(ends).map(|(&start, &end)| (end, CharClass::of(start) as u8)).collect()
    }

    pub fn get_class(&self, character: char) -> u8 {
        self.0[self.0.partition_point(|&(end, _)| end <= character.into())].1
    }

    /// Every version of Unicode adds characters, so this orders the versions.
    pub fn count_assigned(&self) -> u32 {
        let assigned = self.list_lengths().filter(|run| run.1 != CharClass::Unassigned as u8);
        assigned.map(|(length, _)| length).sum()
    }

    /// Each run as one number, which is small for most.
    pub fn pack(&self) -> Vec<u32> {
        self.list_lengths().map(|(length, class)| length << CLASS_BITS | u32::from(class)).collect()
    }

    /// The inverse of [`Self::pack`], or `None` unless `runs` cover exactly all code points.
    pub fn unpack(runs: &[u32]) -> Option<Self> {
        let mut end = 0_u32;
        let unpack_run = |run: &u32| {
            end = end.saturating_add(run >> CLASS_BITS);
            (end, (run % (1 << CLASS_BITS)) as u8)
        };
        let table = runs.iter().map(unpack_run).collect();
        (end == CODE_POINT_COUNT).then_some(table)
    }

    fn list_lengths(&self) -> impl Iterator<Item = (u32, u8)> {
        let starts = [0].into_iter().chain(self.0.iter().map(|&(end, _)| end));
        starts.zip(&self.0).map(|(start, &(end, class))| (end - start, class))
    }
}

impl FromIterator<(u32, u8)> for ClassTable {
    /// Merges adjacent runs of one class.
    fn from_iter<I: IntoIterator<Item = (u32, u8)>>(runs: I) -> Self {
        let runs = Vec::from_iter(runs);
        Self(runs.chunk_by(|a, b| a.1 == b.1).map(|equal| equal[equal.len() - 1]).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_table_has_the_class_of_every_character() {
        let table = ClassTable::unpack(&ClassTable::compute().pack()).unwrap();
        let planes_in_use = ('\0'..='\u{3FFFF}').chain('\u{DFFFF}'..='\u{E1000}');
        for character in planes_in_use.chain([char::MAX]) {
            assert_eq!(table.get_class(character), CharClass::of(character) as u8, "{character:?}");
        }
    }

    #[test]
    fn an_incomplete_or_overlong_table_is_rejected() {
        let runs = ClassTable::compute().pack();
        assert_eq!(ClassTable::unpack(&runs[1..]), None);
        assert_eq!(ClassTable::unpack(&[u32::MAX; 20]), None);
    }
}
