//! Each module imports only the modules below it, and from where each item is defined.

use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A package, a directory within its `src`, and that directory's modules from the bottom up.
const LAYERS: &[(&str, &str, &str)] = &[
    (
        "kv-core",
        "",
        "error limits keys pairs mutation runtime env time_slice engine options write_buffer
         embedded fdb client transaction database testing",
    ),
    (
        "kv-core",
        "embedded",
        "prefetch direction layer responder task cache file_system options free_space format
         memtable sstable read version_set compaction commit recovery state scheduler handle backup",
    ),
    ("kv-core", "embedded/file_system", "interface non_blocking memory os simulated directory staging"),
    ("kv-core", "embedded/format", "coding write_batch manifest wal_record wal_segment wal"),
    ("kv-core", "embedded/memtable", "arena hash_index btree range_tombstones table iterator"),
    ("kv-core", "embedded/sstable", "block block_index filter partition table lookup iterator builder"),
    ("kv-core", "embedded/read", "row_sink merging_iterator super_version snapshot snapshot_manager"),
    ("kv-core", "embedded/compaction", "policy job flush requests compactor"),
    ("kv-core", "embedded/commit", "queue resolver spin_wait watches write_group state committer"),
    (
        "record-layer",
        "",
        "macros error limits keyspace unicode types codec field expression storage catalog metadata
         context index evolution query_core write store jobs api macro_support",
    ),
];

/// A path from the crate's root, as segments.
type ItemPath = Vec<String>;

/// A `crate::`, `super::` or `self::` path in a source file.
struct Import {
    file: PathBuf,
    module: ItemPath,
    target: ItemPath,
    /// Whether it is in a `pub use`.
    is_reexport: bool,
}

fn get_source_directory(package: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(package).join("src")
}

fn contains_source(path: &Path) -> bool {
    match fs::read_dir(path) {
        Ok(mut entries) => entries.any(|entry| contains_source(&entry.unwrap().path())),
        Err(_) => path.extension().is_some_and(|suffix| suffix == "rs"),
    }
}

/// The modules that have a file or directory in `directory`, sorted by name.
fn list_modules(directory: &Path) -> Vec<(String, PathBuf)> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let mut modules: Vec<_> = paths
        .filter(|path| contains_source(path))
        .map(|path| (path.file_stem().unwrap().to_str().unwrap().to_owned(), path))
        .collect();
    modules.sort();
    modules
}

fn is_module_root(name: &str) -> bool {
    matches!(name, "lib" | "main" | "mod")
}

fn read_imports(directory: &Path, parent: &[String]) -> Vec<Import> {
    let mut imports = Vec::new();
    for (name, path) in list_modules(directory) {
        let mut module = parent.to_vec();
        module.extend((!is_module_root(&name)).then_some(name));
        if path.is_dir() {
            imports.extend(read_imports(&path, &module));
        } else {
            let tokens = fs::read_to_string(&path).unwrap().parse().unwrap();
            collect_imports(tokens, &path, &module, &mut imports);
        }
    }
    imports
}

/// Reads tokens rather than a syntax tree, to find the paths in macro calls too.
fn collect_imports(tokens: TokenStream, file: &Path, module: &[String], imports: &mut Vec<Import>) {
    let tokens = Vec::from_iter(tokens);
    let mut index = 0;
    while let Some(token) = tokens.get(index) {
        let is_after = |distance: usize, expected: &str| {
            index.checked_sub(distance).is_some_and(|index| match &tokens[index] {
                TokenTree::Ident(ident) => ident == expected,
                TokenTree::Punct(punct) => punct.to_string() == expected,
                _ => false,
            })
        };
        let mut token_count = 1;
        match token {
            TokenTree::Group(group) => {
                let mut module = module.to_vec();
                module.extend(is_after(2, "mod").then(|| tokens[index - 1].to_string()));
                collect_imports(group.stream(), file, &module, imports);
            }
            // `$crate` expands in other crates, which can name only public paths.
            TokenTree::Ident(ident)
                if (ident == "crate" || ident == "super" || ident == "self")
                    && starts_with_separator(&tokens[index + 1..])
                    && !is_after(1, "$") =>
            {
                let is_reexport = is_after(1, "use") && (is_after(2, "pub") || is_after(3, "pub"));
                let mut targets = Vec::new();
                token_count = parse_paths(&tokens[index..], module.to_vec(), &mut targets);
                imports.extend(targets.into_iter().map(|target| Import {
                    file: file.to_owned(),
                    module: module.to_vec(),
                    target,
                    is_reexport,
                }));
            }
            _ => {}
        }
        index += token_count;
    }
}

fn starts_with_separator(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [TokenTree::Punct(a), TokenTree::Punct(b), ..] if a.as_char() == ':' && b.as_char() == ':')
}

/// Resolves the path or `use` tree that starts `tokens` against `path`. Returns its token count.
fn parse_paths(tokens: &[TokenTree], mut path: ItemPath, targets: &mut Vec<ItemPath>) -> usize {
    match tokens.first() {
        Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Brace => {
            let is_comma = |token: &TokenTree| matches!(token, TokenTree::Punct(punct) if punct.as_char() == ',');
            for item in
                Vec::from_iter(group.stream()).split(is_comma).filter(|item| !item.is_empty())
            {
                parse_paths(item, path.clone(), targets);
            }
            return 1;
        }
        Some(TokenTree::Ident(ident)) => {
            match ident.to_string().as_str() {
                "crate" => path.clear(),
                "super" => _ = path.pop(),
                "self" => {}
                name => path.push(name.to_owned()),
            }
            if starts_with_separator(&tokens[1..]) {
                return 3 + parse_paths(&tokens[3..], path, targets);
            }
        }
        _ => {}
    }
    targets.push(path);
    1
}

fn assert_none<'a>(violations: impl Iterator<Item = &'a Import>, problem: &str) {
    let lines: Vec<_> = violations
        .map(|Import { file, target, .. }| {
            format!("{}: crate::{}", file.display(), target.join("::"))
        })
        .collect();
    assert!(lines.is_empty(), "{problem}:\n{}", lines.join("\n"));
}

/// Whether `import` leads from a child of `parent` to a later child, or to an item of `parent`.
fn is_upward(import: &Import, parent: &[String], order: &[&str]) -> bool {
    let find_rank = |path: &[String]| {
        let name = path.strip_prefix(parent)?.first();
        Some(
            order
                .iter()
                .position(|module| name.is_some_and(|name| name == module))
                .unwrap_or(order.len()),
        )
    };
    find_rank(&import.module)
        .zip(find_rank(&import.target))
        .is_some_and(|(source, target)| source < target)
}

#[test]
fn modules_import_only_lower_layers() {
    for (package, directory, modules) in LAYERS {
        let source_directory = get_source_directory(package);
        let order: Vec<_> = modules.split_whitespace().collect();
        let mut existing: Vec<_> = list_modules(&source_directory.join(directory))
            .into_iter()
            .filter_map(|(name, _)| (!is_module_root(&name)).then_some(name))
            .collect();
        existing.dedup();
        let mut listed = order.clone();
        listed.sort_unstable();
        assert_eq!(existing, listed, "the modules of {package}/src/{directory}");

        let parent: ItemPath = directory.split_terminator('/').map(str::to_owned).collect();
        let imports = read_imports(&source_directory.join(directory), &parent);
        let violations = imports.iter().filter(|import| is_upward(import, &parent, &order));
        assert_none(violations, "imports from a higher layer");
    }
}

#[test]
fn nothing_is_imported_through_a_reexport() {
    ["kv-core", "record-layer"].into_iter().for_each(assert_no_import_through_reexport);
}

fn assert_no_import_through_reexport(package: &str) {
    let imports = read_imports(&get_source_directory(package), &[]);
    let aliases: Vec<ItemPath> = imports
        .iter()
        .filter(|import| import.is_reexport)
        .map(|import| import.module.iter().chain(import.target.last()).cloned().collect())
        // A function may be re-exported under the name of its module.
        .filter(|alias| imports.iter().all(|import| import.module != *alias))
        .collect();
    let violations = imports
        .iter()
        // The facade modules in `lib.rs`, such as the prelude, name items by their public paths.
        .filter(|import| !(import.is_reexport && import.file.ends_with("lib.rs")))
        .filter(|import| aliases.iter().any(|alias| import.target.starts_with(alias)));
    assert_none(violations, "imports through a re-export");
}

#[test]
fn upward_paths_are_found_in_use_trees_expressions_and_macros() {
    let source = "use crate::{low::A, high::{self, B}, Reexport};
                  pub(crate) fn run() { println!(\"{}\", super::high::C); crate::low::run::<u8>(); }
                  mod tests { use super::*; }";
    let mut imports = Vec::new();
    collect_imports(source.parse().unwrap(), Path::new(""), &["middle".into()], &mut imports);
    imports.retain(|import| is_upward(import, &[], &["low", "middle", "high"]));
    let targets: Vec<_> = imports.iter().map(|import| import.target.join("::")).collect();
    assert_eq!(targets, ["high", "high::B", "Reexport", "high::C"]);
}
