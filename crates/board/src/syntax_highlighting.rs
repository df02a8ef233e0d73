//! Syntax highlighting, reduced to the few kinds of token that a board has colours for.

use std::ops::Range;
use std::sync::LazyLock;

use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use crate::{Patch, RowKind};

/// Longer lines are not highlighted, because the grammars are slow on them.
const LINE_BYTES: usize = 300;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_newlines);
static SCOPES: LazyLock<Vec<(Scope, TokenKind)>> = LazyLock::new(|| {
    use TokenKind::*;
    let scopes = [
        ("comment", Comment),
        ("string", Str),
        ("constant", Constant),
        ("keyword.operator", Plain),
        ("keyword", Keyword),
        ("storage", Keyword),
        ("entity.name", Name),
        ("markup.heading", Name),
        ("support.type", Name),
        ("support.function", Name),
    ];
    scopes.into_iter().filter_map(|(name, kind)| Some((Scope::new(name).ok()?, kind))).collect()
});

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    pub kind: TokenKind,
    /// A byte range of the row's text.
    pub range: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    Plain,
    Comment,
    Str,
    Constant,
    Keyword,
    Name,
}

type Parser = (ParseState, ScopeStack);

impl Patch {
    /// The tokens of each of these rows. No other rows are parsed, so the cost does not depend on
    /// the position in the diff.
    pub fn tokens(&self, rows: Range<usize>) -> Vec<Vec<Token>> {
        // One parser for the old side of the diff, and one for the new.
        let mut parsers: Option<[Parser; 2]> = None;
        let start = rows.start;
        let tokens = |index: usize| {
            let row = &self.rows[index];
            if index == start || row.kind == RowKind::Hunk {
                let fresh = |syntax| [(); 2].map(|()| (ParseState::new(syntax), ScopeStack::new()));
                parsers = syntax_of(self.path(row)).map(fresh);
            }
            let parsed = match (&mut parsers, row.kind) {
                _ if row.continues || row.text.len() > LINE_BYTES => None,
                (Some([old, _]), RowKind::Removed) => tokenize(old, &row.text),
                (Some([_, new]), RowKind::Added) => tokenize(new, &row.text),
                (Some([old, new]), RowKind::Context) => {
                    tokenize(new, &row.text).inspect(|_| old.clone_from(new))
                }
                _ => None,
            };
            parsed
                .unwrap_or_else(|| vec![Token { kind: TokenKind::Plain, range: 0..row.text.len() }])
        };
        rows.map(tokens).collect()
    }
}

fn syntax_of(path: &str) -> Option<&'static SyntaxReference> {
    let extension = path.rsplit(['/', '.']).next()?;
    // These languages have no grammar, and a similar language's is good enough.
    let similar = match extension {
        "ts" | "tsx" | "jsx" | "mjs" | "cjs" => "js",
        "kt" | "kts" | "swift" | "dart" => "java",
        "toml" => "py",
        "scss" | "less" => "css",
        "vue" | "svelte" => "html",
        other => other,
    };
    SYNTAXES.find_syntax_by_extension(similar)
}

fn tokenize((state, stack): &mut Parser, text: &str) -> Option<Vec<Token>> {
    let line = format!("{text}\n");
    let changes = state.parse_line(&line, &SYNTAXES).ok()?;
    let mut tokens: Vec<Token> = Vec::new();
    for (range, change) in ScopeRangeIterator::new(&changes, &line) {
        stack.apply(change).ok()?;
        let kind_of = |scope: &Scope| SCOPES.iter().find(|(known, _)| known.is_prefix_of(*scope));
        let kind = stack
            .as_slice()
            .iter()
            .rev()
            .find_map(kind_of)
            .map_or(TokenKind::Plain, |(_, kind)| *kind);
        let range = range.start..range.end.min(text.len());
        match tokens.last_mut() {
            _ if range.is_empty() => {}
            Some(last) if last.kind == kind => last.range.end = range.end,
            _ => tokens.push(Token { kind, range }),
        }
    }
    Some(tokens)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_opened_on_a_removed_line_does_not_colour_an_added_line() {
        let patch = Patch::parse(
            "diff --git a/a.rs b/a.rs\n@@ -1 +1 @@\n-/* open\n+let é = \"x\"; // why\n",
        );
        let tokens = patch.tokens(0..4).remove(3);
        let words: Vec<_> = tokens
            .into_iter()
            .map(|token| (token.kind, &patch.rows[3].text[token.range]))
            .collect();
        use TokenKind::*;
        assert_eq!(
            words,
            [
                (Keyword, "let"),
                (Plain, " é = "),
                (Str, "\"x\""),
                (Plain, "; "),
                (Comment, "// why")
            ]
        );
    }
}
