//! The model of one index, and the names of its constructors.

use proc_macro2::{Ident, Span, TokenStream};

use super::condition::Condition;
use crate::syntax::Name;

#[derive(Default)]
pub struct Index {
    /// The declaration, for errors about the index as a whole.
    pub origin: TokenStream,
    /// Whether parts of the declaration were rejected, and are missing here.
    pub incomplete: bool,
    pub kind: Kind,
    /// The constructor's name, where the user gave one.
    pub name: Option<Ident>,
    /// For a sum, minimum or maximum, those of the group come before the measured one.
    pub columns: Vec<Column>,
    /// The conditions that must all hold, and the arguments of `when(..)` that declare them.
    pub when: Vec<Condition>,
    pub when_arguments: Vec<TokenStream>,
    pub covering: Vec<Path>,
}

#[derive(Default)]
pub enum Kind {
    #[default]
    Value,
    Unique,
    Text,
    Rank,
    Reference {
        target: TokenStream,
        cascade: bool,
    },
    Count,
    Sum,
    Min,
    Max,
}

/// A path with its options, each of which records where it was written.
pub struct Column {
    pub path: Path,
    pub each: Option<Ident>,
    pub desc: Option<Ident>,
    pub lowercase: Option<Ident>,
    pub casefold: Option<Ident>,
}

/// A field of the record, then fields within it.
#[derive(Clone)]
pub struct Path {
    pub names: Vec<Name>,
    /// The type of the first field, unless the path has been rejected.
    pub root: Option<TokenStream>,
}

impl Path {
    /// Where errors about the type at the end of the path point.
    pub fn span(&self) -> Span {
        self.names.last().expect("a path is never empty").span
    }

    pub fn join(&self, separator: &str) -> String {
        self.names.iter().map(|name| &*name.text).collect::<Vec<_>>().join(separator)
    }
}

impl Column {
    /// The options of a column, in the order of [`Self::flags`].
    pub const OPTIONS: [&str; 4] = ["each", "desc", "lowercase", "casefold"];

    pub fn plain(path: Path) -> Self {
        Self { path, each: None, desc: None, lowercase: None, casefold: None }
    }

    /// Whether the column has each of the [`Self::OPTIONS`].
    pub fn flags(&self) -> [bool; 4] {
        [&self.each, &self.desc, &self.lowercase, &self.casefold].map(Option::is_some)
    }

    /// The `casefold` or `lowercase` option, if there is one.
    pub fn get_transform(&self) -> Option<&Ident> {
        self.casefold.as_ref().or(self.lowercase.as_ref())
    }

    /// Sets one of the [`Self::OPTIONS`]. Returns false for any other word.
    pub fn set(&mut self, word: &str, span: Span) -> bool {
        let flag = match word {
            "each" => &mut self.each,
            "desc" => &mut self.desc,
            "lowercase" => &mut self.lowercase,
            "casefold" => &mut self.casefold,
            _ => return false,
        };
        *flag = Some(Ident::new(word, span));
        true
    }
}

impl Index {
    /// The columns that a query fixes, and the one that a sum, minimum or maximum measures.
    pub fn split(&self) -> (&[Column], Option<&Column>) {
        match (&self.kind, self.columns.split_last()) {
            (Kind::Sum | Kind::Min | Kind::Max, Some((measured, group))) => (group, Some(measured)),
            _ => (&self.columns, None),
        }
    }

    /// The name of the main constructor, under which the index is stored.
    pub fn stored_name(&self) -> String {
        if let Some(name) = &self.name {
            return Name::from(name).text;
        }
        let (group, measured) = self.split();
        let group: Vec<_> = group.iter().map(|column| column.path.join("_")).collect();
        let group = group.join("_");
        let measured = measured.map(|column| column.path.join("_")).unwrap_or_default();
        let total = match self.kind {
            Kind::Value | Kind::Unique | Kind::Rank | Kind::Reference { .. } => {
                return format!("by_{group}");
            }
            Kind::Text => return format!("search_{group}"),
            Kind::Count if group.is_empty() => "count_all".into(),
            Kind::Count => "count".into(),
            Kind::Sum => format!("sum_{measured}"),
            Kind::Min => format!("min_{measured}"),
            Kind::Max => format!("max_{measured}"),
        };
        if group.is_empty() { total } else { format!("{total}_by_{group}") }
    }

    pub fn covered_name(&self) -> Option<String> {
        (!self.covering.is_empty()).then(|| format!("covered_{}", self.stored_name()))
    }

    pub fn rank_name(&self) -> Option<String> {
        matches!(self.kind, Kind::Rank).then(|| format!("rank_{}", self.stored_name()))
    }

    pub fn constructor_names(&self) -> impl Iterator<Item = String> {
        [Some(self.stored_name()), self.covered_name(), self.rank_name()].into_iter().flatten()
    }
}
